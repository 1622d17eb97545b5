// What the console can run, and how each starts out. An operator with no preset starts with its example.
import { fieldsOf, jsonBody, resolved, spec } from "./schema.js";

const square = (side) => ({ width: side, height: side });
const TENSOR = "colour, F32 NHWC";

// The source of each input, and a descriptor where the example's would not suit a picture.
const PRESETS = {
  canny_edge: [["grey"]],
  channel_extract: [["colour"]],
  color_convert: [["colour"], { format: "U8" }],
  equalize_histogram: [["grey"]],
  fast_corners: [["grey"]],
  fill_border: [["colour"], { border_size: { top: 40, right: 80 }, border_mode: "REPLICATE" }],
  filter: [["colour"], { kernel: "GAUSSIAN", size: 5, border_mode: "REPLICATE" }],
  gaussian_pyramid: [["colour"], { num_levels: 3 }],
  gradient: [["grey"]],
  harris_corners: [["grey"], { threshold: 0.0001, min_distance: 8 }],
  histogram: [["grey"], {}],
  hog_descriptor: [["grey"], {
    hog_info: {
      cell_size: square(8), block_size: square(16), block_stride: square(8), detection_window_size: square(64), num_bins: 9,
    },
  }],
  instance_normalization: [[TENSOR]],
  integral_image: [["grey"]],
  mean_stddev: [["colour"]],
  min_max_location: [["grey"], { max_locations: 20 }],
  non_linear_filter: [["colour"], { function: "MAX", mask_size: 5, border_mode: "REPLICATE" }],
  optical_flow: [["grey", "grey, moved", "grid of points"], {
    num_levels: 3, window_dimension: 15, termination: "TERM_CRITERIA_BOTH", epsilon: 0.01, num_iterations: 10,
  }],
  pooling: [[TENSOR]],
  preprocess: [["colour"], { ...square(320), fit: "LETTERBOX", stddev: 255 }],
  scale: [["colour"], { width: 320, height: 240 }],
  threshold: [["grey"]],
  warp_affine: [["colour"], { matrix: [[0.9, 0.3, -40], [-0.3, 0.9, 120]] }],
  warp_perspective: [["colour"], { matrix: [[1, 0.2, -40], [0, 1.2, -20], [0, 0.0007, 1]] }],
};

export function operatorTask({ name, summary }) {
  const { schema, example } = jsonBody(spec.paths[`/v1/ops/${name}`].post);
  const { inputs, descriptor: form } = resolved(schema).properties;
  const [sources = [], descriptor = example.descriptor] = PRESETS[name] ?? [];
  return {
    name, summary, descriptor,
    form: resolved(form),
    inputs: fieldsOf(resolved(inputs)).slice(0, 5).map((input, n) => ({
      name: input.name, source: sources[n], values: example.inputs[input.name],
    })),
    request: (descriptor) => ({ path: `v1/ops/${name}`, fields: { descriptor } }),
  };
}

export function modelTask({ name, reason, inputs = {}, outputs, labels }) {
  const specs = Object.entries(inputs), [input, { format, shape } = {}] = specs.length === 1 ? specs[0] : [];
  const task = {
    name, labels,
    summary: reason ?? `Takes ${Object.keys(inputs).join(", ")}, and gives ${outputs.join(", ")}.`,
    form: {},
    inputs: specs.map(([name, { data_type = "F32", shape }]) => ({
      name, source: format && (format.includes("RGB888") ? "colour" : "grey"), values: { data_type, shape, data: [] },
    })),
    request: () => ({ path: `v1/models/${encodeURIComponent(name)}`, fields: {}, model: name }),
  };
  const takesPixels = !format && shape?.length === 4 && [shape[1], shape[3]].some((size) => size === 1 || size === 3);
  return takesPixels ? behindPreprocess(task, input, inputs[input], outputs) : task;
}

// A bare network takes no picture, so it runs in a graph, and the form is that of `preprocess`.
function behindPreprocess(task, input, { shape, data_type, quantization }, outputs) {
  const layout = shape[3] === 1 || shape[3] === 3 ? "NHWC" : "NCHW";
  const [height, width, channels] = layout === "NHWC" ? shape.slice(1) : [shape[2], shape[3], shape[1]];
  return {
    ...task,
    summary: `${task.summary} The descriptor is that of preprocess, which runs first.`,
    form: operatorTask({ name: "preprocess" }).form,
    descriptor: {
      width: width ?? 224, height: height ?? 224, format: channels === 1 ? "U8" : "RGB888",
      stddev: data_type === "U8" ? 1 : 255, layout, data_type, quantization,
    },
    inputs: [{ name: "frame", source: "colour" }],
    request: (descriptor) => ({
      path: "v1/graph",
      fields: {
        nodes: [
          { name: "pixels", operator: "preprocess", inputs: { input: "frame" }, descriptor },
          { name: "network", model: task.name, inputs: { [input]: "pixels.output" } },
        ],
        outputs: Object.fromEntries(outputs.map((output) => [output, `network.${output}`])),
      },
    }),
  };
}

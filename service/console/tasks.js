// What the console can run, and how each starts out. An operator with no preset starts with its example.
import { fieldsOf, jsonBody, resolved, spec } from "./schema.js";
import { VALUES_A_PAGE } from "./pages.js";
import { ones } from "./sources.js";
import { sizeOf } from "./tensors.js";

const square = (side) => ({ width: side, height: side });
const TENSOR = "colour, F32 NHWC";
const MOST_INPUTS = 8;
// What a free size starts as, unless it is the batch.
const USUAL_SIDE = 224, USUAL_LENGTH = 32;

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
    inputs: fieldsOf(resolved(inputs)).slice(0, MOST_INPUTS).map((input, n) => ({
      name: input.name, source: sources[n], example: example.inputs[input.name],
    })),
    request: (descriptor) => ({ path: `v1/ops/${name}`, operator: name, fields: { descriptor } }),
  };
}

const requestFor = (name) => ({ path: `v1/models/${encodeURIComponent(name)}`, model: name, fields: {} });

function takesPixels({ format, shape }) {
  return !format && shape?.length === 4 && (shape[0] ?? 1) === 1 && [shape[1], shape[3]].some((size) => size === 1 || size === 3);
}

function startingInput([name, stated]) {
  const { data_type = "F32", format, quantization } = stated, usual = takesPixels(stated) ? USUAL_SIDE : USUAL_LENGTH;
  const shape = (stated.shape ?? [1, 4]).map((size, axis) => size ?? (axis ? usual : 1));
  if (format) return { name, source: format.includes("RGB888") ? "colour" : "grey" };
  const spec = { data_type, shape, quantization };
  return sizeOf(shape) > VALUES_A_PAGE ? { name, spec, source: "ones" } : { name, spec, example: ones(spec).make() };
}

export function modelTask({ name, reason, inputs = {}, outputs, labels, task_reason }) {
  const specs = Object.entries(inputs), takes = `Takes ${Object.keys(inputs).join(", ")}, and gives ${outputs?.join(", ")}.`;
  const task = {
    name, labels,
    summary: reason ?? (task_reason ? `${takes} It gives no labelled answers: ${task_reason}.` : takes),
    form: {},
    inputs: specs.map(startingInput),
    request: () => requestFor(name),
    layers: { request: requestFor(name) },
  };
  return specs.length === 1 && takesPixels(specs[0][1]) ? behindPreprocess(task, outputs) : task;
}

// A model on its vision route.
export function labelledTask({ name, task: kind, inputs }) {
  const route = `v1/vision/${kind === "detection" ? "custom" : "classification"}`;
  const fields = spec.paths[`/${route}/{name}`].post.requestBody.content["multipart/form-data"].schema.properties;
  const { min_confidence, max_results, labels } = fields, own = Object.entries(inputs).map(startingInput);
  return {
    name,
    title: `${name} (${kind})`,
    summary: kind === "detection" ? "Finds objects in the picture." : "Names what the picture shows.",
    form: { properties: { min_confidence, max_results, labels } },
    inputs: [{ name: own[0].spec ? "frame" : own[0].name, source: "colour" }],
    takesOnlyPicture: true,
    request: (parameters) => ({ path: `${route}/${encodeURIComponent(name)}`, parameters }),
    layers: { request: requestFor(name), standIns: own[0].spec ? own : undefined },
  };
}

// A bare network takes no picture, so it runs in a graph, and the form is that of `preprocess`.
function behindPreprocess(task, outputs) {
  const [{ name: input, spec: { shape, data_type, quantization } }] = task.inputs;
  const layout = shape[3] === 1 || shape[3] === 3 ? "NHWC" : "NCHW";
  const [height, width, channels] = layout === "NHWC" ? shape.slice(1) : [shape[2], shape[3], shape[1]];
  return {
    ...task,
    summary: `${task.summary} The descriptor is that of preprocess, which runs first.`,
    form: operatorTask({ name: "preprocess" }).form,
    descriptor: {
      width, height, format: channels === 1 ? "U8" : "RGB888",
      stddev: data_type === "U8" ? 1 : 255, layout, data_type, quantization,
    },
    inputs: [{ name: "frame", source: "colour" }],
    layers: { ...task.layers, standIns: task.inputs },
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

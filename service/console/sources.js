// The ways to make an input from the picture: as JSON, as Python, and as the `decode` that has the server do it.
import { asPython } from "./json.js";
import { dtypeOf, sizeOf } from "./tensors.js";

const pixelsOf = (picture) => picture.getContext("2d").getImageData(0, 0, picture.width, picture.height).data;
const rgb = (picture) => pixelsOf(picture).filter((_, n) => n % 4 < 3);

// With Pillow's weights and rounding, so that the Python call sends the same bytes.
function grey(picture, down = 0, right = 0) {
  const { width, height } = picture, pixels = pixelsOf(picture), values = new Uint8Array(width * height);
  for (let n = 0; n < values.length; n++) {
    const at = ((Math.floor(n / width) + down) % height) * width + (((n % width) + right) % width);
    values[at] = (19595 * pixels[4 * n] + 38470 * pixels[4 * n + 1] + 7471 * pixels[4 * n + 2] + 32768) >> 16;
  }
  return { data_type: "U8", shape: [height, width], values };
}

function grid({ width, height }) {
  const steps = (side) => Array.from({ length: Math.ceil((side - 20) / 24) }, (_, n) => 20 + 24 * n);
  return steps(height).flatMap((y) => steps(width).map((x) => ({ x, y })));
}

export const SOURCES = {
  grey: { decode: "U8", python: 'np.asarray(picture.convert("L"))', make: grey },
  colour: {
    decode: "RGB888",
    python: 'Tensor(np.asarray(picture), format="RGB888")',
    make: (p) => ({ data_type: "U8", format: "RGB888", shape: [p.height, p.width, 3], values: rgb(p) }),
  },
  "colour, F32 NHWC": {
    python: 'Tensor(np.asarray(picture, "float32")[None] / 255, layout="NHWC")',
    make: (p) => ({
      data_type: "F32", layout: "NHWC", shape: [1, p.height, p.width, 3], values: Float32Array.from(rgb(p), (x) => x / 255),
    }),
  },
  "grey, moved": { python: 'np.roll(picture.convert("L"), (5, 8), (0, 1))', make: (p) => grey(p, 5, 8) },
  "grid of points": {
    python: '[{"x": x, "y": y} for y in range(20, picture.height, 24) for x in range(20, picture.width, 24)]',
    make: grid,
  },
};

// Ones suit most inputs that are no picture: a mask, a length, a divisor and an index alike.
export function ones({ data_type, shape, quantization }) {
  return {
    ignoresPicture: true,
    python: `np.ones(${asPython(shape)}, "${dtypeOf({ data_type })}")`,
    make: () => ({ data_type, shape, quantization, data: Array(sizeOf(shape)).fill(1) }),
  };
}

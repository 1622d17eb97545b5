// Pictures: the built-in ones, and the user's.
import { element } from "./dom.js";
import { keep } from "./work.js";

export const OWN = "own";

// The reference back end would take minutes over a whole photo.
const LONGEST_SIDE = 800;

export function painted(width, height, paint) {
  const canvas = element("canvas", { width, height });
  paint(canvas.getContext("2d", { willReadFrequently: true }));
  return canvas;
}

export async function openOwn(file) {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can open.`);
  });
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  const [width, height] = [image.width, image.height].map((side) => Math.ceil(side * scale));
  const canvas = painted(width, height, (pen) => {
    box(pen, "white", 0, 0, width, height);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(image, 0, 0, width, height);
  });
  const reduced = `${file.name} has ${image.width}×${image.height} pixels, and is sent as ${width}×${height}. `
    + `Positions are in that smaller picture: multiply them by ${Number((1 / scale).toPrecision(5))} for your file.`;
  const about = { title: file.name, explanation: scale < 1 ? reduced : "" };
  PICTURES.set(OWN, { ...about, canvas });
  keep("picture", JSON.stringify({ ...about, src: canvas.toDataURL() }));
}

// The user's picture lasts as long as the tab.
export async function restoreOwn() {
  const { src, ...about } = JSON.parse(sessionStorage.getItem("picture") ?? "{}");
  if (!src) return;
  const image = element("img", { src });
  await image.decode();
  PICTURES.set(OWN, { ...about, canvas: painted(image.width, image.height, (pen) => pen.drawImage(image, 0, 0)) });
}

function box(pen, colour, ...place) {
  pen.fillStyle = colour;
  pen.fillRect(...place);
}

function town(pen) {
  const sky = pen.createLinearGradient(0, 0, 0, 420);
  for (const [n, colour] of ["#1d2b53", "#8a4f7d", "#f6b26b"].entries()) sky.addColorStop(n / 2, colour);
  box(pen, sky, 0, 0, 640, 480);
  pen.fillStyle = "#fff3cf";
  pen.arc(500, 110, 44, 0, 2 * Math.PI);
  pen.fill();
  [190, 280, 150, 330, 220, 170, 250].forEach((height, house) => {
    const left = 12 + 89 * house, top = 440 - height;
    box(pen, ["#232946", "#2f4858", "#3d2c4e"][house % 3], left, top, 82, height);
    for (let n = 0; n < 3 * Math.floor(height / 36); n++) {
      const colour = (n * n + house) % 5 < 3 ? "#ffd166" : "#55607f";
      box(pen, colour, left + 10 + 24 * (n % 3), top + 14 + 34 * Math.floor(n / 3), 14, 20);
    }
  });
  box(pen, "#14172b", 0, 440, 640, 40);
}

function chessboard(pen) {
  box(pen, "#7d9a8c", 0, 0, 640, 480);
  pen.translate(320, 240);
  pen.rotate(0.2);
  for (let y = -4; y < 4; y++) {
    for (let x = -4; x < 4; x++) box(pen, (x + y) & 1 ? "#2b2118" : "#f3e9d2", 46 * x, 46 * y, 46, 46);
  }
}

export const PICTURES = new Map(Object.entries({ town, chessboard }).map(([title, paint]) =>
  [title, { title, explanation: "", canvas: painted(640, 480, paint) }]));

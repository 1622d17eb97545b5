"""How the answers of trained networks in F16, on an emulated Cortex-A76, differ from those in F32, on real photos."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.arm import emulator, in_f16
from benchmarks.tables import is_chosen, print_header, print_row, row_parser
from engine import Engine
from engine.backends.cpu.cores import usable_cores
from tests.models import zoo
from tests.photos import photo

_PHOTOS = [
    *("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "camera.png", "motorcycle_left.png"),
    *("clock_motion.png", "coins.png", "brick.png", "page.png", "hubble_deep_field.jpg", "grass.png"),
]
_IMAGENET_MEANS, _IMAGENET_DEVIATIONS = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

Answers = list[dict[str, np.ndarray]]


def both_answers(model_file: Path, inputs: list[np.ndarray]) -> tuple[Answers, Answers]:
    """In F32 on this CPU, and in F16."""
    model = Engine("cpu").load(model_file)
    (name,) = model.inputs

    def emulated(some: list[np.ndarray]) -> Answers:
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(given := Path(scratch, "inputs.npz"), *some)
            command = [emulator.ROOT / "scripts/arm64", "python", in_f16.__file__, model_file, given]
            subprocess.run([*command, taken := Path(scratch, "outputs.npz")], check=True)
            with np.load(taken) as saved:
                return [{output: saved[f"arr_{n} {output}"] for output in model.outputs} for n in range(len(some))]

    each = -(-len(inputs) // usable_cores())
    with ThreadPoolExecutor() as pool:
        parts = pool.map(emulated, [inputs[at : at + each] for at in range(0, len(inputs), each)])
        exact = [{output: y.array for output, y in model.run({name: in_f16.as_input(x)}).items()} for x in inputs]
        return exact, [answer for part in parts for answer in part]


def compare_classes(title: str, model_file: Path, inputs: list[np.ndarray], gives_logits: bool) -> None:
    def probabilities(answers: Answers) -> np.ndarray:
        scores = np.concatenate([y for answer in answers for y in answer.values()]).astype(float)
        return np.exp(scores) / np.exp(scores).sum(1, keepdims=True) if gives_logits else scores

    exact, narrow = map(probabilities, both_answers(model_file, inputs))
    same = np.count_nonzero(exact.argmax(1) == narrow.argmax(1))
    print_row(title, len(inputs), f"the same top class in {same}", f"{abs(exact - narrow).max():.4f}", "")


def resnet(depth: int) -> None:
    pictures = [(zoo.picture(name, (1, 3, 224, 224)) + 1) / 2 for name in _PHOTOS]
    inputs = [(x - _IMAGENET_MEANS) / _IMAGENET_DEVIATIONS for x in pictures]
    compare_classes(f"ResNet-{depth}", zoo.model(f"resnet{depth}.onnx"), inputs, gives_logits=True)


def text_direction() -> None:
    """Strips of a printed page, upright and upside down."""
    page = zoo.picture("page.png", (1, 3, 480, 576))
    strips = [page[..., y : y + 48, x : x + 192] for y in range(20, 400, 48) for x in (0, 192, 384)]
    inputs = [np.ascontiguousarray(x) for strip in strips for x in (strip, strip[..., ::-1, ::-1])]
    compare_classes("OCR classifier", zoo.model(f"{zoo.CLASSIFIER}.onnx"), inputs, gives_logits=False)


def faces() -> None:
    """Crops of a portrait, each as a frame of 1920×1080."""
    with Image.open(photo("astronaut.png")) as image:
        crops = [
            (x, y, x + 16 * size, y + 9 * size) for size in (20, 24, 28) for x in (0, 30, 60) for y in (10, 35, 60)
        ]
        frames = [np.asarray(image.resize((1920, 1080), box=crop)) for crop in crops]
    with tempfile.TemporaryDirectory() as folder:
        zoo.copy_face_example(Path(folder))
        pairs = list(zip(*both_answers(Path(folder, "faces.json"), frames), strict=True))
    alike = [(exact, narrow) for exact, narrow in pairs if len(exact["scores"]) == len(narrow["scores"]) > 0]
    score, corner = (
        max(abs(exact[name] - narrow[name]).max() for exact, narrow in alike) for name in ("scores", "boxes")
    )
    print_row("Face detector", len(frames), f"the same faces in {len(alike)}", f"{score:.4f}", f"{corner:.2f}")


def main() -> None:
    options = row_parser(__doc__).parse_args()
    rows = {"ResNet-18": lambda: resnet(18), "ResNet-50": lambda: resnet(50), "OCR": text_direction, "Face": faces}
    emulator.build()
    print_header("network", "pictures", "answers", "a score moves by at most", "a box, in pixels")
    for name, row in rows.items():
        if is_chosen(name, options):
            row()


if __name__ == "__main__":
    main()

"""On the emulated core: runs a model in F16 on each array of one .npz file, and saves all outputs in another."""

import sys

import numpy as np

from engine import Engine
from schemas import Tensor


def main(model_file: str, inputs_file: str, outputs_file: str) -> None:
    model, saved = Engine("cpu", 1, precision="F16").load(model_file), {}
    (name,) = model.inputs
    for key, x in np.load(inputs_file).items():
        outputs = model.run({name: as_input(x)})
        assert outputs.precision == "F16"
        saved |= {f"{key} {output}": y.array for output, y in outputs.items()}
    np.savez(outputs_file, **saved)


def as_input(x: np.ndarray) -> Tensor:
    """Bytes are a colour picture."""
    return Tensor(x, format="RGB888") if x.dtype == np.uint8 else Tensor(x)


if __name__ == "__main__":
    main(*sys.argv[1:])

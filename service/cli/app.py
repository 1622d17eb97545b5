"""The `opserve` command. Each command imports what it needs, so that the others start quickly."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

# Before NumPy loads: its BLAS would start a thread per core, which the service never uses.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import typer
from pydantic import ByteSize

from schemas import OpserveError
from service.cli.loading import uncollected
from service.core.settings import Settings

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"opserve {version('opserve')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Arm Compute Library operators over HTTP, on NEON, AVX and OpenCL."""


def _with_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command's `**flags` an option for each of these settings. `Settings` checks their values."""

    def option(name: str) -> Parameter:
        field = Settings.model_fields[name]
        shown = field.default.human_readable() if isinstance(field.default, ByteSize) else str(field.default or "")
        flag = typer.Option(help=field.description, envvar=f"OPSERVE_{name.upper()}", show_default=shown or False)
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, flag])

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *own, _flags = signature(command).parameters.values()
        command.__signature__ = Signature([*own, *map(option, names)])  # type: ignore[attr-defined]
        return command

    return decorate


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (OpserveError, OSError) as error:
        print(f"opserve: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


_ENGINE_SETTINGS = ("backend", "precision", "threads", "isa", "opencl_device", "cache_dir")
_ModelFile = Annotated[Path, typer.Argument(help="An .onnx, .tflite, graph or task file, or a Hugging Face folder.")]
_Shapes = Annotated[
    list[str] | None, typer.Argument(help="NAME=1x3x224x224, for an input whose sizes the file leaves free.")
]


@app.command()
@_with_settings(*Settings.model_fields)
def serve(**flags: Any) -> None:
    """Serve the operators over HTTP."""
    with uncollected():
        from service.app import create_app
        from service.http import server

    with _plain_errors():
        server.serve(Settings.load(**flags), create_app)


@app.command()
@_with_settings(*_ENGINE_SETTINGS)
def run(
    operator: Annotated[str, typer.Argument(help="Such as mean_stddev, or the file of a model.")],
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="A PNG, JPEG, .npy or JSON request; - is standard input.")
    ],
    parameters: Annotated[
        list[str] | None, typer.Argument(help="NAME=VALUE, as in a query: region.width=64 or decode=U8.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write here: a .png or .npy file, or else JSON.")
    ] = None,
    **flags: Any,
) -> None:
    """Run one operator or model on a file, with no server."""
    from service.cli.run import run_on_file

    with _plain_errors():
        run_on_file(Settings.load(**flags), operator, file.read(), parameters or [], output)


@app.command()
@_with_settings(*_ENGINE_SETTINGS)
def inspect(model: _ModelFile, shapes: _Shapes = None, **flags: Any) -> None:
    """Show a model's plan: its nodes, shapes, kernels and memory."""
    from service.cli.inspect import print_plan

    with _plain_errors():
        print_plan(Settings.load(**flags), model, shapes or [])


@app.command()
@_with_settings(*_ENGINE_SETTINGS[1:], "api_key")
def compare(
    model: Annotated[Path, typer.Argument(help="Its file. A server must have one of the same name.")],
    file: Annotated[Path, typer.Argument(help="A PNG, JPEG, .npy or JSON request, or a folder of photos.")],
    first: Annotated[
        str | None,
        typer.Argument(
            help="A back end, or a server's URL, which may end in #BACKEND. With photos, it is a back end, "
            "a precision or another model."
        ),
    ] = None,
    second: Annotated[
        str | None, typer.Argument(help="The other. By default they are cpu and reference, or with photos F32 and F16.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="How far floats may differ, as a share of a layer's greatest value.")
    ] = 1e-4,
    **flags: Any,
) -> None:
    """Run a model in two places, layer by layer, or compare its answers on photos. The status is 3 if they differ."""
    from service.cli.agreement import print_agreement
    from service.cli.compare import print_comparison

    with _plain_errors():
        settings, sides = Settings.load(**flags), [side for side in (first, second) if side]
        if file.is_dir():
            agree = print_agreement(settings, model, file, sides)
        else:
            given = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
            agree = print_comparison(settings, model, given, (first or "cpu", second or "reference"), tolerance)
        if not agree:
            raise typer.Exit(3)


@app.command()
@_with_settings(*_ENGINE_SETTINGS[1:])
def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Operators, by default all. Or a model's file, and NAME=1x3x224x224 for any free sizes."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to time each entry.")] = 0.3,
    **flags: Any,
) -> None:
    """Time operators or a model on this device, by back end and precision."""
    from service.cli.bench import print_timings

    with _plain_errors():
        print_timings(Settings.load(**flags), names or [], seconds)


@app.command()
@_with_settings("precision", "opencl_device", "cache_dir")
def tune(model: _ModelFile, shapes: _Shapes = None, **flags: Any) -> None:
    """Time the ways to run a model's layers on the OpenCL device, and keep the best in the cache."""
    from service.cli.tune import tune_model

    with _plain_errors():
        if not tune_model(Settings.load(**flags), model, shapes or []):
            raise typer.Exit(1)


@app.command()
@_with_settings(*_ENGINE_SETTINGS)
def doctor(**flags: Any) -> None:
    """Show the CPU's features and each OpenCL device, or what is missing, and test every operator on them."""
    from service.cli.doctor import examine

    with _plain_errors():
        if not examine(Settings.load(**flags)):
            raise typer.Exit(1)

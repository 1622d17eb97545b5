"""A schedule, turned into calls of native kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch

from engine import _native
from engine.backends.cpu.micro_kernels import MicroKernels
from engine.backends.recording import Launch, Recorder
from engine.numerics.affine import Affine
from engine.numerics.reciprocal import split_reciprocals
from engine.primitives import Convolve, Primitive, Value
from engine.primitives.bands import in_bands
from engine.primitives.epilogues import with_epilogues
from engine.primitives.forwarding import without_copies
from engine.primitives.schedule import Schedule
from schemas import ActivationLayerInfo, ConvolutionMethod, DataType, RoundingPolicy, TensorInfo
from schemas.data_type import QUANTIZED

Argument = int | float | str | Sequence[int] | Sequence[float]
Arguments = dict[str, Argument]

WINOGRAD_CHANNELS = 16
"""With fewer channels or output channels, the transforms cost more than they save."""
DIRECT_OUTPUT_CHANNELS = 4
"""With fewer output channels, a tile of GEMM is mostly idle."""


@dataclass(frozen=True)
class Call(Launch):
    kernel: str
    arguments: Mapping[str, Argument]
    buffers: tuple[Value, ...]
    offsets: Sequence[int]
    """Bytes to skip at the start of the first buffers."""

    @property
    def values(self) -> list[Value]:
        return list(self.buffers)

    @property
    def kernel_name(self) -> str:
        multiplier = self.arguments.get("multiplier")
        return f"{self.kernel}({multiplier})" if multiplier else self.kernel

    @property
    def signature(self) -> object:
        return self.kernel, self.arguments, self.offsets


class Recording(Recorder):
    def __init__(
        self, library: _native.KernelLibrary, micro_kernels: MicroKernels, threads: int, source: Schedule
    ) -> None:
        super().__init__(source)
        self.library, self.micro_kernels, self.threads = library, micro_kernels, threads

    def rewritten(self, primitives: Sequence[Primitive], schedule: Schedule) -> Sequence[Primitive | None]:
        joined = without_copies(with_epilogues(primitives, schedule, takes_addend), schedule)
        return in_bands(joined, schedule, self.threads, waits_for_memory)

    def record(self, primitive: Primitive) -> None:
        record(primitive, self)

    def call(
        self, kernel: str, buffers: Sequence[Value], offsets: Sequence[int] = (), /, **arguments: Argument
    ) -> None:
        plain = {name: int(x) if isinstance(x, bool) else x for name, x in arguments.items()}
        self.schedule.add(Call(kernel, plain, tuple(map(self.schedule.storage, buffers)), offsets))


@singledispatch
def record(primitive: Primitive, recording: Recording) -> None:
    """Each primitive registers its own function for this, in calls/."""
    raise NotImplementedError(f"the CPU has no kernel for {type(primitive).__name__}")


def takes_addend(convolve: Convolve) -> bool:
    """Whether it goes to GEMM or to Winograd's method, wherever its operands lie. The other kernels add none."""
    return convolve.method is not ConvolutionMethod.DIRECT and convolve.output_channels >= DIRECT_OUTPUT_CHANNELS


def waits_for_memory(convolve: Convolve) -> bool:
    """Whether its maps weigh more than its products. Those of Winograd's method do not, and it rounds by its tiles."""
    takes_winograd = convolve.suits_winograd and min(convolve.channels, convolve.output_channels) >= WINOGRAD_CHANNELS
    is_plain = convolve.method is ConvolutionMethod.AUTO and (convolve.is_depthwise or convolve.groups == 1)
    return is_plain and not takes_winograd


def dtype_of(value: Value) -> str:
    return value.info.data_type.dtype_name


def reading(side: str, info: TensorInfo) -> Arguments:
    """What a reader of real values needs to know of a tensor."""
    arguments: Arguments = {"dtype": info.data_type.dtype_name}
    if info.data_type is DataType.U8:
        arguments["item_size"] = info.size // info.shape[0]
    elif info.data_type in QUANTIZED:
        affine = Affine.of(info)
        arguments |= {"scales": affine.scales.tolist(), "offsets": affine.offsets.tolist(), "run": affine.run}
    return {f"{side}_{name}": value for name, value in arguments.items()}


def writing(info: TensorInfo, rounding: RoundingPolicy = RoundingPolicy.TO_NEAREST_EVEN) -> Arguments:
    """What a writer of real values needs to know of a tensor."""
    arguments = reading("output", info) | {"rounding_policy": rounding.value}
    if info.data_type in QUANTIZED and (
        split := split_reciprocals(Affine.of(info).scales, 8 * info.itemsize, rounding)
    ):
        arguments |= {"output_reciprocals_high": split[0].tolist(), "output_reciprocals_low": split[1].tolist()}
    return arguments


def activating(name: str, activation: ActivationLayerInfo) -> Arguments:
    a, b = activation.bounds or activation.parameters
    return {name: "CLAMP" if activation.bounds else activation.function.value, f"{name}_a": a, f"{name}_b": b}

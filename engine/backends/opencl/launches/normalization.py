from engine.backends.opencl.launches.conversion import VECTORS_PER_ITEM, form
from engine.backends.opencl.moments import BATCH, MOMENTS_BYTES, parts_for
from engine.backends.opencl.programs import Kernel, power_of_two_in
from engine.backends.opencl.recording import USUAL_WORK, Argument, Recording, divide_up, divisor, record
from engine.primitives import Normalize

_MOST_COLUMNS = 64


@record.register
def record_normalize(primitive: Normalize, recording: Recording) -> None:
    measure, settle, apply = (
        recording.kernel("normalize", name, EACH=VECTORS_PER_ITEM, BATCH=BATCH, **form("SOURCE", primitive.source.info))
        for name in ("measure_parts", "find_terms", "apply_terms")
    )
    # An item is a matrix with a row per pixel. With channels first, each plane is an item of one column.
    width = primitive.channels if primitive.channels_last else 1
    columns = primitive.items * primitive.channels
    matrix = (primitive.source, columns, width, primitive.pixels)

    batches = divide_up(primitive.pixels, BATCH)
    abreast, lanes = _team(measure, width, batches)
    strips = divide_up(columns, abreast)
    parts = parts_for(recording, divide_up(batches, lanes), strips)
    # Values of an extreme size are measured again by `settle` alone.
    work = USUAL_WORK * (1 + divide_up(batches, lanes))
    if parts > 1:
        partials = recording.scratch(MOMENTS_BYTES * columns * parts)
        recording.launch(
            measure, strips * parts, *matrix, abreast, lanes, parts, partials, work=USUAL_WORK + work // parts
        )
        abreast, lanes = _team(settle, 1, parts)
        measured: tuple[Argument, ...] = abreast, lanes, parts, partials
    else:
        abreast, lanes = _team(settle, width, batches)
        measured = abreast, lanes, 0, None

    padded = 4 * divide_up(columns, 4)
    terms = recording.scratch(3 * 4 * padded)
    operands = (
        primitive.gamma,
        int(primitive.gamma.info.size > 1),
        primitive.beta,
        int(primitive.beta.info.size > 1),
        primitive.channels,
    )
    recording.launch(
        settle, divide_up(columns, abreast), *matrix, *measured, *operands, primitive.epsilon, terms, padded, work=work
    )

    size = primitive.source.info.size
    places = divisor(width * primitive.pixels), divisor(width)
    recording.spread(
        apply, divide_up(size, 4 * VECTORS_PER_ITEM), primitive.source, primitive.target, size, *places, terms, padded
    )


def _team(kernel: Kernel, width: int, batches: int) -> tuple[int, int]:
    """How a group is split: so many columns side by side, each with so many lanes going down it."""
    lanes = kernel.group // min(width, _MOST_COLUMNS, kernel.group)
    lanes = min(power_of_two_in(lanes), 1 << (batches - 1).bit_length())
    abreast = kernel.group // lanes
    return (abreast // width * width if abreast >= width else abreast), lanes

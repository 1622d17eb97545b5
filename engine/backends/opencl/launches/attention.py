from engine.backends.opencl.programs import power_of_two_in
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, divisor, record
from engine.primitives import Attend

_QUERIES = 4
_LEAST_GROUP = 32


@record.register
def record_attend(primitive: Attend, recording: Recording) -> None:
    kernel = recording.kernel("attention", "attend")
    # Items past the values' depth would idle for half of the work.
    kernel = kernel._replace(group=min(kernel.group, max(_LEAST_GROUP, power_of_two_in(2 * primitive.value_depth - 1))))
    parts, tiles = divide_up(primitive.value_depth, kernel.group), divide_up(primitive.queries, _QUERIES)
    each_block = USUAL_WORK + 3 * _QUERIES * (primitive.depth + kernel.group)
    recording.launch(
        kernel,
        primitive.items * primitive.heads * tiles * parts,
        *(primitive.query, primitive.key, primitive.value, primitive.target, primitive.mask),
        *(primitive.query_strides, primitive.key_strides, primitive.value_strides),
        *(primitive.target_strides, primitive.mask_strides),
        (primitive.queries, primitive.keys, primitive.depth, primitive.value_depth),
        *map(divisor, (parts, tiles, primitive.heads, primitive.heads // primitive.key_heads)),
        *(primitive.scale, primitive.reach, primitive.mask is not None, primitive.is_safe),
        work=divide_up(primitive.keys, kernel.group) * each_block,
    )

"""How the kernels that measure means and variances share out their work."""

from engine.backends.opencl.recording import Recording, divide_up

BATCH = 16
MOMENTS_BYTES = 16
_GROUPS_PER_UNIT = 16


def parts_for(recording: Recording, rounds: int, strips: int) -> int:
    """Into how many parts to cut a column: enough to fill the device, and to keep each sum in F32 short."""
    units = recording.device.compute_units
    to_fill = 1 if strips >= 3 * units or rounds <= 2 else divide_up(units * _GROUPS_PER_UNIT, strips)
    return min(rounds, max(to_fill, divide_up(rounds, 64)))

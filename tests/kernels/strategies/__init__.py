"""Random valid requests for each operator, as (inputs, descriptor)."""

from tests.kernels.strategies import arithmetic, core, shapes, windows

REQUESTS = core.REQUESTS | arithmetic.REQUESTS | shapes.REQUESTS | windows.REQUESTS

"""Random valid requests for each operator, as (inputs, descriptor)."""

from tests.kernels.strategies import arithmetic, core, products, shapes, vision, windows

REQUESTS = (
    core.REQUESTS | arithmetic.REQUESTS | products.REQUESTS | shapes.REQUESTS | windows.REQUESTS | vision.REQUESTS
)

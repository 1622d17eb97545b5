"""Random valid requests for each operator, as (inputs, descriptor)."""

from tests.kernels.strategies import (
    color,
    conversion,
    features,
    filters,
    geometry,
    internal,
    normalization,
    pointwise,
    pooling,
    products,
    recurrent,
    reductions,
    selection,
    shapes,
    statistics,
    tallies,
)

REQUESTS = {}
for family in (
    color,
    conversion,
    features,
    filters,
    geometry,
    internal,
    normalization,
    pointwise,
    pooling,
    products,
    recurrent,
    reductions,
    selection,
    shapes,
    statistics,
    tallies,
):
    REQUESTS |= family.REQUESTS

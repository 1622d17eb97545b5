"""Nodes that reshape, pick or place values."""

import numpy as np

from tests.models.onnx_nodes.node import (
    F32,
    MAPS,
    MOVED,
    ROW,
    S16,
    S32,
    S64,
    U8,
    WHOLE,
    X,
    node,
    real,
    stored,
)

MOVES = [
    *(node(op, X, types=MOVED) for op in ("Identity", "Shape", "Size", "Transpose", "Flatten")),
    node("Dropout", X, opsets=(7, 13)),
    node("Shape", X, start=-9, end=-1, opsets=(15,)),
    *(node("Cast", abs(X) * 3, to=to, types=MOVED) for to in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)),
    *(node("Cast", stored(S64, 9), to=to, types=(S64,)) for to in (1, 2, 3, 6, 10, 13)),
    node("CastLike", -9 * X, S16(0), opsets=(15,)),
    node("Reshape", X, [0, -1, 1], types=MOVED),
    node("Flatten", X, axis=3),
    node("Flatten", X, axis=-3),
    node("Squeeze", real(1, 3, 1), [-1]),
    node("Squeeze", real(1, 3, 1), opsets=(7, 13)),
    node("Unsqueeze", X, [-1, 1]),
    node("Unsqueeze", X, axes=[4, 0], opsets=(7, 11)),
    node("Transpose", X, perm=[1, 2, 0]),
    node("Concat", X, real(2, 0, 5), real(2, 1, 5), axis=-2, types=MOVED),
    node("Split", X, [1, 0, 4], axis=2, count=3, types=MOVED),
    node("Split", X, split=[2, 1], axis=1, count=2, opsets=(7, 11)),
    node("Split", X, num_outputs=3, axis=-1, count=3, opsets=(18,)),
    node("Slice", X, [-1, 1], [-(2**63), 2**63 - 1], [2, 1], [-2, 1], types=MOVED),
    node("Slice", X, [3], [2**63 - 1], [2], [-1]),
    node("Slice", X, starts=[1, -2], ends=[9, -1], opsets=(9,)),
    node("Gather", X, [[-1, 0], [4, 2]], axis=2, types=MOVED),
    node("Expand", real(3, 1), [2, 1, 4], types=MOVED),
    node("Tile", X, [2, 1, 3], types=MOVED),
    *(
        node("Pad", X, [0, 2, -1, 1, 0, 3], mode=mode, opsets=(19,), types=MOVED)
        for mode in ("constant", "reflect", "edge", "wrap")
    ),
    node("Pad", X, [1, 2], 0.3, [-1], opsets=(18,), types=MOVED),
    node("Pad", S64([1]), [1, 2], 2**53 + 1, types=(S64,)),
    node("Pad", S64([[1]]), [1, 0, 0, 2], 2**63 - 1, types=(S64,)),
    node("Pad", X, pads=[0, 1, 0, 0, 0, 2], value=0.3, opsets=(7,)),
    node("Pad", X, [0, 1, 0, 0, 0, 2], np.nan),
    *(node("DepthToSpace", real(1, 8, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    node("SpaceToDepth", real(1, 2, 6, 3), blocksize=3),
]

_PLACES = np.array([[[0, -1, 2], [1, 3, -5]]])
_TUPLES = np.array([[1, -1], [0, 2], [1, 2]])
INDEXING = [
    node("GatherElements", X, _PLACES, axis=2, fed=2, types=MOVED),
    node("GatherND", X, _TUPLES, fed=2, types=MOVED),
    node("GatherND", X, [[[2], [0]], [[-1], [1]]], batch_dims=1, fed=2, types=MOVED),
    node("ScatterND", X, _TUPLES[:2], real(2, 5), fed=3, types=MOVED),
    *(
        node("ScatterND", X, _TUPLES, real(3, 5), reduction=how, fed=3, opsets=(18,), types=(F32, *WHOLE))
        for how in ("add", "mul", "min", "max")
    ),
    node("ScatterElements", X, _PLACES, real(1, 2, 3), axis=-1, fed=3, types=MOVED),
    node("ScatterElements", X, _PLACES * 0, real(1, 2, 3), axis=1, reduction="add", opsets=(18,), types=(F32, S32)),
    node("Scatter", X, abs(_PLACES) % 5, real(1, 2, 3), axis=2, opsets=(9,), types=(F32,)),
    *(node("NonZero", x, types=(F32, U8, *WHOLE)) for x in (X.round(), X * 0, ROW.round())),
    *(
        node("CumSum", X, axis, exclusive=exclusive, reverse=reverse, opsets=(14,), types=(F32, *WHOLE))
        for axis, exclusive, reverse in ((0, 0, 0), (-1, 1, 0), (1, 0, 1), (2, 1, 1))
    ),
    node("ReduceProd", X, [0, 2], opsets=(18,), types=(F32,)),
    node("TopK", stored(S64, 3, 9) >> np.arange(0, 63, 7), [4], count=2, types=(S64,)),
    *(
        node("Einsum", *operands, equation=equation, fed=len(operands), types=(F32,))
        for equation, *operands in (
            ("bij,bkj->bik", X, real(2, 4, 5)),
            ("bchw,kc->bkhw", MAPS, real(3, 4)),
            ("...j,j", X, ROW),
            ("ii->i", real(3, 3)),
            ("i,j->ji", ROW, real(3)),
            ("bij->j", X),
            ("ij,jk,kl", real(2, 3), real(3, 4), real(4, 5)),
        )
    ),
]

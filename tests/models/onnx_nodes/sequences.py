"""Recurrent layers, Fourier transforms and the parts of transformers."""

from tests.models.making import noise
from tests.models.onnx_nodes.node import F32, ROW, S32, X, node, real


def recurrent(op, gates, *, directions=1, states=(), **how):
    """Five steps of three items, with four inputs and six units."""
    weights = (real(directions, gates * 6, size) / 2 for size in (4, 6))
    return node(op, real(5, 3, 4), *weights, *states, hidden_size=6, count=2 + (op == "LSTM"), types=(F32,), **how)


_CELLS = ("RNN", 1), ("GRU", 3), ("LSTM", 4)
_HEADS = noise(2, 4, 5, 8), noise(2, 2, 7, 8), noise(2, 2, 7, 6)  # In F16, the runtime rounds on the way.
_ATTENDING = {"opsets": (23,), "types": (F32,), "fed": 3}
SEQUENCES = [
    *(recurrent(op, gates, direction=way) for op, gates in _CELLS for way in ("forward", "reverse")),
    *(
        recurrent(
            op,
            gates,
            directions=2,
            direction="bidirectional",
            states=(real(2, gates * 12), S32([5, 2, 1]), real(2, 3, 6)),
            clip=0.9,
        )
        for op, gates in _CELLS
    ),
    recurrent("GRU", 3, states=(real(1, 36),), linear_before_reset=1),
    recurrent("LSTM", 4, states=(None, None, real(1, 3, 6), real(1, 3, 6, seed=1), real(1, 18))),
    recurrent("LSTM", 4, activations=["HardSigmoid", "Relu", "Relu"], activation_alpha=[0.3], activation_beta=[0.4]),
    *(node("DFT", real(2, size, 2), inverse=back, opsets=(17, 20), types=(F32,)) for size in (8, 7) for back in (0, 1)),
    node("DFT", real(2, 3, 6, 1), 8, axis=2, onesided=1, opsets=(17,), types=(F32,)),
    node("STFT", real(2, 30, 1), 5, abs(real(8)), 8, opsets=(17,), types=(F32,)),
    node("Attention", *_HEADS, scale=0.2, **_ATTENDING),
    *(node("Attention", *_HEADS, mask, **_ATTENDING) for mask in (noise(2, 1, 5, 7), noise(5, 7) > -1)),
    node("Attention", *_HEADS, softcap=2.0, **_ATTENDING),
    node("Attention", *[noise(2, 3, 5)] * 3, q_num_heads=1, kv_num_heads=1, is_causal=1, **_ATTENDING),
    *(
        node(
            "RotaryEmbedding",
            _HEADS[0],
            noise(9, 4),
            noise(9, 4, seed=1),
            [[0, 3, 8, 1, 2]] * 2,
            interleaved=pairs,
            opsets=(23,),
            types=(F32,),
        )
        for pairs in (0, 1)
    ),
    node("RMSNormalization", X, ROW, opsets=(23,), types=(F32,)),
    *(node("LpNormalization", X, p=p, axis=1, types=(F32,)) for p in (1, 2)),
]

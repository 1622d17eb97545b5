"""What every peer computes: instance normalization in ONNX Runtime, on one thread."""

import os

import numpy as np
import onnxruntime

_options = onnxruntime.SessionOptions()
_options.intra_op_num_threads = 1
_session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], _options)


def normalize(x):
    ones = np.ones(x.shape[1], np.float32)
    return _session.run(None, {"x": x, "gamma": ones, "beta": 0 * ones})[0]

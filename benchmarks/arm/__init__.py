"""Whole networks on Arm cores, beside ncnn, LiteRT and ONNX Runtime."""

"""Inputs for this family's examples and workloads."""

MAPS = {"data_type": "F32", "shape": [1, 64, 112, 112]}

SIX = {"input": {"data_type": "U8", "data": [[1, 2, 3], [4, 5, 6]]}}

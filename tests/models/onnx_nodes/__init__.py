"""Models of one ONNX operator: some for each that opserve reads, with odd sizes, scales and attributes."""

from tests.models.onnx_nodes.arithmetic import ARITHMETIC, FOLDS, LOGIC, REDUCTIONS
from tests.models.onnx_nodes.layers import LAYERS, SAMPLING
from tests.models.onnx_nodes.moves import INDEXING, MOVES
from tests.models.onnx_nodes.quantized import QUANTIZED
from tests.models.onnx_nodes.sequences import SEQUENCES

NODES = ARITHMETIC + REDUCTIONS + LAYERS + MOVES + QUANTIZED + FOLDS + LOGIC + INDEXING + SEQUENCES + SAMPLING

"""TFLite's recurrent layers and sparse weights, which take many tensors to state."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.models.making import TfLite, noise

SEQUENCE = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
UNITS, TANH, LEFT_OUT = 5, 4, -1


def state(m, items):
    index = m.tensor([items, UNITS])
    m.graph.tensors[index].isVariable = True
    return index


def first_of(m, x, shape):
    return m("RESHAPE", m("SLICE", m("RESHAPE", x, [-1]), [0], [np.prod(shape)]), shape, results=[m.tensor(shape)])


def rnn(operator, options, shape):
    def make(m, x):
        terms = noise(UNITS, shape[-1]) / 3, noise(UNITS, UNITS) / 3, noise(UNITS), state(m, shape[0])
        return m(operator, first_of(m, x, shape), *terms, options=options, fusedActivationFunction=TANH)

    return make


def lstm(operator, options, shape, coupled=False, peepholes=False, **fields):
    """A `coupled` one has no input gate."""

    def gates(count, *sizes, seed):
        terms = [noise(UNITS, *sizes, seed=seed + gate) / 2 for gate in range(count)]
        return [LEFT_OUT, *terms[1:]] if coupled else terms

    def make(m, x):
        terms = gates(4, shape[-1], seed=0) + gates(4, UNITS, seed=4)
        terms += (gates(3, seed=8) if peepholes else [LEFT_OUT] * 3) + gates(4, seed=12)
        terms += [LEFT_OUT, LEFT_OUT, state(m, shape[0]), state(m, shape[0])]
        return m(operator, first_of(m, x, shape), *terms, options=options, fusedActivationFunction=TANH, **fields)

    return make


def sparse_product(block):
    """Weights of [6, 8] in compressed rows, of single values or of blocks."""

    def dense(size):
        return schema.DimensionMetadataT(schema.DimensionType.DENSE, size)

    def make(m, x):
        height, width = block or (1, 1)
        is_stated = noise(6 // height, 8 // width) > 0
        ends, columns = np.cumsum([0, *is_stated.sum(1)]), is_stated.nonzero()[1]
        indices = (schema.SparseIndexVector.Int32Vector, schema.Int32VectorT(ends.tolist()))
        indices += (schema.SparseIndexVector.Uint8Vector, schema.Uint8VectorT(columns.tolist()))
        levels = [dense(6 // height), schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR, 0, *indices)]
        levels += map(dense, block)
        sparse = m.tensor([6, 8], values=noise(len(columns), height, width))
        m.graph.tensors[sparse].sparsity = schema.SparsityParametersT(
            list(range(len(levels))), list(range(len(block))), levels
        )
        weights = m("DENSIFY", sparse, results=[m.tensor([6, 8])])
        return m("FULLY_CONNECTED", x, weights, noise(6), options="FullyConnected")

    return make


def save_with_signatures(path):
    """`double` and `negate` each take `x`, and give `y`."""
    m = TfLite()
    x = m.input(noise(2))
    m.sign("double", {"x": x}, {"y": m("ADD", x, x, options="Add")})
    x = m.input(noise(3))
    m.sign("negate", {"x": x}, {"y": m("NEG", x)})
    return m.save(path)

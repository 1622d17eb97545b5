"""What planning costs, and what a plan keeps."""

import json
import sys

import numpy as np
import pytest

from engine import Engine
from service.core.jobs import Jobs
from service.core.settings import Settings
from service.protocols.v1.calls import Calls
from service.wire.body import Body
from tests.models.test_graphs import graph, node


def add(name, a, b):
    return node(name, "elementwise", {"a": a, "b": b}, operation="ADD")


def earlier(name, index, first):
    return f"{name}{index - 1}.output" if index else first


def scalars(count):
    """A chain of constants, each of which is also added to the input."""
    nodes = [add(f"k{n}", earlier("k", n, "one"), "one") for n in range(count)]
    nodes += [add(f"y{n}", earlier("y", n, "x"), f"k{n}.output") for n in range(count)]
    return graph(*nodes, y=f"y{count - 1}.output")


def activations(count):
    nodes = [node(f"y{n}", "activation", earlier("y", n, "x"), function="ABS") for n in range(count)]
    return graph(*nodes, y=f"y{count - 1}.output")


def fan(count):
    """All branches are alive at once, and then all are free."""
    nodes = [node(f"a{n}", "softmax", "x") for n in range(count)]
    nodes += [
        node(f"b{n}", "concatenate", {"input0": earlier("b", n, "x"), "input1": f"a{n}.output"}, axis=0)
        for n in range(count)
    ]
    nodes += [node(f"c{n}", "softmax", f"a{n}.output") for n in range(count)]
    nodes += [node(f"d{n}", "softmax", earlier("d", n, f"b{count - 1}.output")) for n in range(count)]
    return graph(
        *nodes,
        first=f"b{count - 1}.output",
        **{f"c{n}": f"c{n}.output" for n in range(count)},
        y=f"d{count - 1}.output",
    )


def lines_run(work):
    """How many lines of Python `work` goes through."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("method", ["run", "layers"])
@pytest.mark.parametrize("shape", [scalars, activations, fan])
def test_planning_is_linear(cpu, shape, method):
    def cost(count):
        model = cpu.graph(shape(count), ["x"], {"one": np.float32(1)})
        return lines_run(lambda: getattr(model, method)({"x": np.float32([1, 2])}))

    cost(2)
    assert cost(128) < 4.1 * cost(32)


def test_the_longest_chain_of_constants_runs(cpu):
    model = cpu.graph(scalars(2048), ["x"], {"one": np.float32(1)})
    assert model.run({"x": np.float32([0])})["y"].array.tolist() == [sum(range(2, 2050))]


def lookups(size, count=1):
    """It gathers from `count` tables that are each broadcast from one constant."""
    nodes = [node(f"t{n}", "broadcast_to", "k", shape=[size]) for n in range(count)]
    nodes += [node(f"g{n}", "gather", {"input": f"t{n}.output", "indices": "x"}) for n in range(count)]
    return graph(*nodes, **{f"y{n}": f"g{n}.output" for n in range(count)})


def test_the_cache_counts_computed_constants():
    engine = Engine("cpu", 1, model_bytes=0, prepared_bytes=0)
    for extra in range(12):
        model = engine.graph(lookups((1 << 20) + extra), ["x"], {"k": np.float32([7])})
        assert model.run({"x": np.int32([5])})["y0"].array.tolist() == [7]
    held = sum(packed.nbytes for packed in engine.planner.store._packed.values())
    assert 16 << 20 < held <= engine.planner.cache.nbytes <= 32 << 20


def test_a_request_is_charged_for_computed_constants_before_they_are_made():
    tensors = {
        "inputs": {"x": {"data_type": "S32", "data": [5]}},
        "constants": {"k": {"data_type": "F32", "data": [7]}},
    }
    body = Body(memoryview(json.dumps(lookups(1 << 22, count=20) | tensors).encode()))
    assert Calls(Jobs(Settings(backend="cpu"))).run_graph(None, body).finish().memory >= 20 * (16 << 20)

"""Small models, and what their own runtimes make of them."""

import flatbuffers
import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers
from onnx import helper, numpy_helper


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def planned(model, inputs):
    """The operators that a run goes through."""
    return [layer.operator for layer in model.layers(inputs)]


def run_onnx(path, inputs, plain=False):
    """`plain` runs the nodes as the file has them, with none fused."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    # Or its sums of 8-bit products saturate on an x86 CPU without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if plain:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return dict(zip((y.name for y in session.get_outputs()), session.run(None, inputs), strict=True))


def run_tflite(path, inputs, plain=False, inner=()):
    """`plain` takes LiteRT's reference kernels. `inner` names tensors to give in place of the outputs."""
    resolver = OpResolverType.BUILTIN_REF if plain else OpResolverType.AUTO
    interpreter = Interpreter(
        str(path), experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=bool(inner)
    )
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], inputs[detail["name"]])
    interpreter.invoke()
    details = (
        [each for each in interpreter.get_tensor_details() if each["name"] in inner]
        if inner
        else interpreter.get_output_details()
    )
    return {detail["name"]: interpreter.get_tensor(detail["index"]) for detail in details}


class Onnx:
    """Call it with an operator and its inputs, which are names or arrays. It gives the output's name."""

    def __init__(self, opset=17, **shapes):
        self.opset, self.shapes, self.nodes, self.weights = opset, shapes, [], []

    def __call__(self, operator, *inputs, count=1, **attributes):
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        outputs = [f"{operator}{len(self.nodes)}" + f"_{n}" * bool(n) for n in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0] if count == 1 else outputs

    def _constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def branch(self, add):
        """A graph for `If`, of the nodes that `add` adds. It gives their result."""
        first, y = len(self.nodes), add()
        nodes = self.nodes[first:]
        self.nodes[first:] = [None] * len(nodes)  # They keep their numbers, and so their names.
        return helper.make_graph(list(filter(None, nodes)), y, [], [helper.make_empty_tensor_value_info(y)])

    def save(self, path, *outputs, **options):
        inputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in self.shapes.items()
        ]
        graph = helper.make_graph(
            list(filter(None, self.nodes)),
            "test",
            inputs,
            list(map(helper.make_empty_tensor_value_info, outputs)),
            self.weights,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)
        onnx.save(onnx.shape_inference.infer_shapes(model), path, **options)
        return path


class TfLite:
    """The same for TFLite, where tensors are numbers. With a `step`, its floats become 8-bit integers."""

    def __init__(self, step=None, dtype=np.int8):
        self.step, self.dtype, self.inputs = step, dtype, {}
        self.model = schema.ModelT(version=3, operatorCodes=[], buffers=[schema.BufferT()])
        self.graph = schema.SubGraphT(tensors=[], inputs=[], operators=[])
        self.model.subgraphs = [self.graph]

    def tensor(self, shape=(), dtype=np.float32, values=None, scales=None, offset=0, axis=0):
        if self.step and dtype == np.float32 and scales is None:
            dtype, scales, offset = self.dtype, [self.step], 3 + 128 * (self.dtype == np.uint8)
        self.model.buffers.append(
            schema.BufferT(data=None if values is None else np.frombuffer(values.tobytes(), np.uint8))
        )
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = schema.TensorT(list(shape), kind, len(self.model.buffers) - 1, f"t{len(self.graph.tensors)}")
        if scales is not None and len(scales):
            tensor.quantization = schema.QuantizationParametersT(
                scale=list(scales), zeroPoint=[offset] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, values):
        self.graph.inputs.append(index := self.tensor(values.shape, values.dtype))
        self.inputs[f"t{index}"] = self._stored(values)
        return index

    def constant(self, values):
        values = np.asarray(values, None if isinstance(values, np.ndarray | np.generic) else np.int32)
        return self.tensor(values.shape, values.dtype, self._stored(values))

    def weights(self, values, axis=0):
        """With their bias. Signed ones have a scale for each channel."""
        bias = noise(values.shape[axis])
        if not self.step:
            return self.constant(values), self.constant(bias)
        others = tuple(n for n in range(values.ndim) if n != axis or self.dtype == np.uint8)
        scales, offset = abs(values).max(others, keepdims=True) / 127, 128 * (self.dtype == np.uint8)
        stored, units = ((values / scales).round() + offset).astype(self.dtype), scales.ravel() * np.float32(self.step)
        return (
            self.tensor(values.shape, self.dtype, stored, scales.ravel(), offset, axis),
            self.tensor(bias.shape, np.int32, (bias / units).round().astype(np.int32), units),
        )

    def _stored(self, values):
        if not self.step or values.dtype != np.float32:
            return values
        return ((values / self.step).round().clip(-120, 120) + 3 + 128 * (self.dtype == np.uint8)).astype(self.dtype)

    def __call__(self, operator, *inputs, options=None, results=None, **fields):
        """`options` names the table that holds `fields`."""
        number = getattr(schema.BuiltinOperator, operator, schema.BuiltinOperator.CUSTOM)
        custom = operator if number == schema.BuiltinOperator.CUSTOM else None
        self.model.operatorCodes.append(
            schema.OperatorCodeT(min(number, 127), custom, 2 if operator == "BROADCAST_TO" else 1, number)
        )
        inputs = [x if isinstance(x, int) else self.constant(x) for x in inputs]
        outputs = results or [self.tensor()]
        node = schema.OperatorT(len(self.model.operatorCodes) - 1, inputs, outputs)
        if custom:
            node.customOptions = np.frombuffer(flexbuffers.Dumps(fields), np.uint8)
        elif options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            node.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.graph.operators.append(node)
        return outputs if results and len(results) > 1 else outputs[0]

    def sign(self, name, inputs, outputs):
        """Ends the graph as a signature with these names for its tensors, and starts another graph."""
        maps = ([schema.TensorMapT(*pair) for pair in side.items()] for side in (inputs, outputs))
        signature = schema.SignatureDefT(*maps, name, len(self.model.subgraphs) - 1)
        self.model.signatureDefs = [*(self.model.signatureDefs or []), signature]
        self.graph.outputs = list(outputs.values())
        self.graph = schema.SubGraphT(tensors=[], inputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def save(self, path, outputs=()):
        self.graph.outputs, builder = np.ravel(outputs).tolist(), flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path

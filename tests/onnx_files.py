"""Writes small ONNX files, and runs them on plain ONNX Runtime."""

import collections
import itertools
import re

import numpy as np
import onnx
from onnx import helper, numpy_helper

import lite
from routes import compiled

import onnxruntime  # isort: skip  (after lite, which turns its telemetry off)

onnxruntime.set_default_logger_severity(4)


def ints(*numbers):
    return np.array(numbers, np.int64)


def floats(*numbers):
    return np.array(numbers, np.float32)


def port(name, dtype=None, shape=None):
    if dtype is None:
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class File:
    """A graph being written. A value is its name, and an array among the operands is a constant."""

    def __init__(self, opset=21, numbers=None):
        self.opset, self.nodes, self.inputs, self.weights = opset, [], [], []
        self._numbers = numbers or itertools.count()

    def inner(self):
        return File(self.opset, self._numbers)

    def name(self):
        return f"v{next(self._numbers)}"

    def input(self, name, shape, dtype="float32"):
        self.inputs.append(port(name := name or self.name(), dtype, shape))
        return name

    def const(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), name := self.name()))
        return name

    def op(self, op, *operands, results=1, **attributes):
        reads = ["" if x is None else x if isinstance(x, str) else self.const(x) for x in operands]
        makes, (domain, _, op) = [self.name() for _ in range(results)], op.rpartition(":")
        attributes = {key: value for key, value in attributes.items() if value is not None}
        self.nodes.append(helper.make_node(op, reads, makes, domain=domain, **attributes))
        return makes[0] if results == 1 else makes

    def graph(self, *outputs, **named):
        """Outputs that are given by keyword get that name."""
        renames = [helper.make_node("Identity", [y], [name]) for name, y in named.items()]
        ports = [y if isinstance(y, onnx.ValueInfoProto) else port(y) for y in (*outputs, *named)]
        return helper.make_graph([*self.nodes, *renames], "graph", self.inputs, ports, self.weights)

    def model(self, *outputs, **named):
        domains = {"com.microsoft": 1, "ai.onnx.ml": 3, "": self.opset}
        opsets = [helper.make_opsetid(*pair) for pair in domains.items()]
        return helper.make_model(self.graph(*outputs, **named), opset_imports=opsets, ir_version=10)

    def bytes(self, *outputs, **named):
        return self.model(*outputs, **named).SerializeToString()


def plain_session(data):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=0)


def plainly(data, feed):
    """The outputs of ONNX Runtime with its optimiser off."""
    return plain_session(data).run(None, feed)


def node_counts(data, shapes=None, **settings):
    """How many nodes of each type the program has, also in subgraphs. lite's own start `lite.`."""
    program, found = compiled(lite.Model(data), shapes, **settings).program(), []
    graphs = [onnx.load_from_string(program.stages[0].model).graph]
    for graph in graphs:
        found += [re.sub(r"(?<=\.).*|^[^l].*", "", n.domain) + n.op_type for n in graph.node]
        graphs += [item.g for node in graph.node for item in node.attribute if item.HasField("g")]
    return collections.Counter(found)


def classifier(batch="batch", size=16, opset=17):
    """A small network as PyTorch exports one: `logits` for the image `data`."""
    f, random = File(opset), np.random.default_rng(0)

    def weights(*shape):
        return (random.standard_normal(shape) / np.prod(shape[1:]) ** 0.5).astype(np.float32)

    def conv(x, inputs, outputs, **how):
        y = f.op("Conv", x, weights(outputs, inputs, 3, 3), weights(outputs), pads=[1] * 4, **how)
        return f.op("Relu", y)

    x = conv(f.input("data", [batch, 3, size, size]), 3, 32, strides=[2, 2])
    x = f.op("Add", conv(x, 32, 32), x)
    x = conv(f.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 32, 48)
    x = f.op("Flatten", f.op("GlobalAveragePool", x))
    return f.model(logits=f.op("Gemm", x, weights(10, 48), weights(10), transB=1))


def scorer():
    """A model of int64, float64 and scalars: `sums[n] = table[tokens[n]].sum() * gain`."""
    f = File()
    tokens, gain = f.input("tokens", ["batch", "length"], "int64"), f.input("gain", [], "float64")
    picked = f.op("Gather", np.arange(100) / 3, f.op("Mod", tokens, np.int64(100)))
    sums = f.op("Mul", f.op("ReduceSum", picked, ints(1), keepdims=0), gain)
    return f.bytes(sums=sums, next=f.op("Add", tokens, np.int64(1)), count=f.op("Size", tokens))

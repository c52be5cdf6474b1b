"""Opens a network in each runtime, with its inputs in place. Each imports only its own library."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from check_corpus import forward
from time_model import make_network

Feed = dict[str, np.ndarray]


class Opened(NamedTuple):
    run: Callable[[], object]  # one pass, with no copy in or out
    read: Callable[[str], np.ndarray]  # an output of the last pass


def old_api(
    model: str,
    threads: int,
    feed: Feed,
    options: Sequence[str] = (),
    fast_run_cache: str | None = None,
    first_feed: str | None = None,
) -> Opened:
    """MegEngine Lite or lite: whichever `megenginelite` the interpreter finds."""
    import megenginelite

    if fast_run_cache:
        megenginelite.LiteGlobal.set_persistent_cache(fast_run_cache)
    network = make_network(megenginelite, threads, options)
    network.load(model)
    if first_feed:
        forward(megenginelite, network, dict(np.load(first_feed)))
    forward(megenginelite, network, feed)
    if fast_run_cache and not Path(fast_run_cache).exists():
        megenginelite.LiteGlobal.dump_persistent_cache(fast_run_cache)

    def run() -> None:
        network.forward()
        network.wait()

    return Opened(run, lambda name: network.get_io_tensor(name).to_numpy())


def tuned(model: object, threads: int, feed: Feed, tuning: str | None) -> Opened:
    import lite

    network = lite.Network(model, threads=threads, tuning=tuning)
    for name, array in feed.items():
        network.input(name).copy_from(array)
    return Opened(lambda: network.forward(True), lambda name: np.asarray(network.output(name)))


def with_residuals(model: str, threads: int, feed: Feed) -> Opened:
    """An int8 dump in lite, with each sum moved into the convolution that makes its first operand,
    as in dumps for CUDA."""
    import lite
    from lite.model import loaded

    read = loaded(lite.Model(model))
    operators = {operator.outputs[0]: operator for operator in read.graph.operators}
    for total in (o for o in read.graph.operators if o.type == "ElemwiseMultiType"):
        layer = operators.pop(total.inputs[0])
        activation = "RELU" if "RELU" in total.params.mode else "IDENTITY"
        operators[total.outputs[0]] = layer._replace(
            params=layer.params._replace(activation=activation),
            inputs=(*layer.inputs, total.inputs[1]),
            outputs=total.outputs,
            output_dtype=total.output_dtype,
        )
    graph = read.graph._replace(operators=tuple(operators.values()))
    return tuned(lite.Model._of(dataclasses.replace(read, graph=graph)), threads, feed, None)


def onnxruntime(model: str, threads: int, feed: Feed) -> Opened:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, map(np.zeros_like, session.run(names, feed)), strict=True))
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
    return Opened(lambda: session.run_with_iobinding(binding), outputs.__getitem__)


def openvino(model: str, threads: int, feed: Feed) -> Opened:
    import openvino

    # Without the precision hint it computes in bfloat16 wherever the processor can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    settings["INFERENCE_NUM_THREADS"] = str(threads)
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    if (precision := compiled.get_property("INFERENCE_PRECISION_HINT")) != openvino.Type.f32:
        raise RuntimeError(f"OpenVINO computes in {precision}")
    request = compiled.create_infer_request()
    for name, array in feed.items():
        request.get_tensor(name).data[...] = array
    return Opened(
        lambda: request.infer(share_outputs=True), lambda name: request.get_tensor(name).data
    )


def ncnn(model: str, threads: int, feed: Feed, outputs: Sequence[str]) -> Opened:
    """Its tensors have no batch axis, and their names are their places."""
    import ncnn

    network, results = ncnn.Net(), {}
    network.opt.num_threads, network.opt.use_vulkan_compute = threads, False
    for coarse in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(network.opt, f"use_{coarse}", False)
    if network.load_param(model) or network.load_model(str(Path(model).with_suffix(".bin"))):
        raise RuntimeError("ncnn cannot load it")
    inputs = [ncnn.Mat(array[0]).clone() for array in feed.values()]

    def run() -> None:
        with network.create_extractor() as extractor:
            for place, tensor in enumerate(inputs):
                extractor.input(f"in{place}", tensor)
            for place, name in enumerate(outputs):
                status, results[name] = extractor.extract(f"out{place}")
                if status:
                    raise RuntimeError("ncnn cannot run it")

    return Opened(run, lambda name: np.array(results[name])[None])


def mnn(model: str, threads: int, feed: Feed) -> Opened:
    import MNN

    interpreter = MNN.Interpreter(model)
    session = interpreter.createSession({"numThread": threads, "precision": "high"})

    def planar(array: np.ndarray) -> object:
        return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)

    inputs = [(interpreter.getSessionInput(session, name), planar(x)) for name, x in feed.items()]

    def run() -> None:
        for tensor, values in inputs:  # a run may reuse its inputs' memory
            tensor.copyFrom(values)
        interpreter.runSession(session)

    def read(name: str) -> np.ndarray:
        tensor = interpreter.getSessionOutput(session, name)
        result = planar(np.zeros(tensor.getShape(), np.float32))
        tensor.copyToHostTensor(result)
        return np.array(result.getNumpyData())

    return Opened(run, read)

"""Times the suite's int8 dumps in turns with their float versions, an older lite and OpenVINO.

Usage: int8_dumps.py FOLDER [--threads N] [--old CHECKOUT] [--openvino PYTHON]

FOLDER has the networks of make_zoo.py. Each contender is a process of its own. A round takes the
least of a few runs: CPU time for one thread, and wall time for more. It prints the median of the
rounds, and of their ratios to lite's time, which a neighbour's changing load moves far less.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS, RUNS = 60, 3


def with_residuals(graph: Any) -> Any:
    """Each sum moves into the convolution that makes its first operand, as in dumps for CUDA."""
    operators = {operator.outputs[0]: operator for operator in graph.operators}
    for total in (o for o in graph.operators if o.type == "ElemwiseMultiType"):
        layer = operators.pop(total.inputs[0])
        operators[total.outputs[0]] = layer._replace(
            params=layer.params._replace(
                activation="RELU" if "RELU" in total.params.mode else "IDENTITY"
            ),
            inputs=(*layer.inputs, total.inputs[1]),
            outputs=total.outputs,
            output_dtype=total.output_dtype,
        )
    return graph._replace(operators=tuple(operators.values()))


def save_for_peers(path: Path, target: Path) -> None:
    """As QuantizeLinear and DequantizeLinear pairs, with all of uint8 after a ReLU."""
    import onnx
    from onnx import helper, numpy_helper

    import lite
    from lite.model import loaded

    graph, nodes, weights = loaded(lite.Model(path)).graph, list[Any](), list[Any]()

    def node(op: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else f"c{len(nodes)}_{i}" for i, x in enumerate(inputs)]
        pairs = zip(inputs, names, strict=True)
        weights.extend(numpy_helper.from_array(np.asarray(x), n) for x, n in pairs if x is not n)
        nodes.append(helper.make_node(op, names, [f"v{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def held(x: str, scale: float, relu: bool = False) -> str:
        grid = np.float32(scale / 2 if relu else scale), np.uint8(0 if relu else 128)
        return node(
            "DequantizeLinear", node("QuantizeLinear", node("Relu", x) if relu else x, *grid), *grid
        )

    def constant(variable: int, *shape: int) -> str:
        dtype, value = graph.constants[variable].dtype, graph.constants[variable].value
        return node("DequantizeLinear", value.reshape(shape), np.float32(dtype.scale))

    values, last, scale = {graph.inputs[0].variable: "data"}, "data", 1.0
    for o in graph.operators:
        p, x = o.params, values.get(o.inputs[0], "")
        scale = (
            o.output_dtype
            or (p if o.type == "TypeCvt" else None)
            or graph.inputs[0].dtype._replace(scale=scale)
        ).scale
        if o.type == "TypeCvt" and x == "data":
            last = held(x, scale)
        elif o.type == "ConvBiasForward":
            shape = graph.constants[o.inputs[1]].value.shape
            operands = x, constant(o.inputs[1], -1, *shape[-3:]), constant(o.inputs[2], -1)
            groups = shape[0] if p.sparse == "GROUP" else 1
            y = node("Conv", *operands, group=groups, pads=[p.pad_h] * 4, strides=[p.stride_h] * 2)
            last = held(y, scale, p.activation == "RELU")
        elif o.type == "ElemwiseMultiType":
            last = held(node("Add", x, values[o.inputs[1]]), scale, "RELU" in p.mode)
        elif o.type == "Pooling":
            last = node(
                "MaxPool",
                x,
                kernel_shape=[p.window_h] * 2,
                pads=[p.pad_h] * 4,
                strides=[p.stride_h] * 2,
            )
        elif o.type == "AdaptivePooling":
            last = node("Flatten", held(node("GlobalAveragePool", x), scale, relu=True))
        elif o.type == "MatrixMul":
            shape = graph.constants[o.inputs[1]].value.shape
            last = node("Gemm", last, constant(o.inputs[1], *shape), transB=1)
        values[o.outputs[0]] = last
    ports = [
        [helper.make_tensor_value_info(n, 1, s)]
        for n, s in (("data", graph.inputs[0].shape), (last, None))
    ]
    made = helper.make_graph(nodes, "g", ports[0], ports[1], weights)
    onnx.save(helper.make_model(made, opset_imports=[helper.make_opsetid("", 13)]), target)


def opened(kind: str, model: str, threads: int, x: np.ndarray) -> Callable[[], object]:
    if kind == "openvino":
        from comparison import runtimes

        return runtimes.openvino(model, threads, {"data": x}).run
    import lite

    if kind == "residuals":
        from lite.execution.engine import Engine
        from lite.model import loaded
        from lite.settings import Settings

        kernels = os.environ.get("LITE_KERNELS", "auto")
        settings = Settings(threads=threads, kernels=kernels)
        engine = Engine(with_residuals(loaded(lite.Model(model)).graph), settings)
        return lambda: engine.run([x])
    network = lite.Network(model, threads=threads)
    return lambda: network.run({"data": x})


def serve(kind: str, model: str, threads: str, case: str) -> None:
    run = opened(kind, model, int(threads), np.load(case)["0/in/data"])
    clock = time.process_time if threads == "1" else time.perf_counter
    for _ in sys.stdin:
        times = []
        for _ in range(RUNS):
            start = clock()
            run()
            times.append(clock() - start)
        time.sleep(0 if threads == "1" else 0.1)  # until its threads stop spinning
        print(min(times), flush=True)


def compare(name: str, given: argparse.Namespace, scratch: Path) -> None:
    model = given.folder / f"{name}_int8.mge"
    rows = {
        "lite": (sys.executable, "lite", model),
        "with residuals inside": (sys.executable, "residuals", model),
        "float": (sys.executable, "lite", given.folder / f"{name}.mge"),
    }
    if given.old:
        rows["old"] = (sys.executable, "lite", model)
    if given.openvino:
        save_for_peers(model, scratch / f"{name}.onnx")
        rows["OpenVINO"] = (given.openvino, "openvino", scratch / f"{name}.onnx")
    workers, times = {}, {label: list[float]() for label in rows}
    for label, (python, *words) in rows.items():
        command = [python, __file__, "serve", *words, given.threads, model.with_suffix(".npz")]
        variables = {"ORT_DISABLE_TELEMETRY": "1"} | (
            {"PYTHONPATH": given.old} if label == "old" else {}
        )
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        workers[label] = subprocess.Popen(
            list(map(str, command)), env=os.environ | variables, **pipes
        )
    for _ in range(ROUNDS):
        for label, worker in workers.items():
            assert worker.stdin and worker.stdout
            os.write(worker.stdin.fileno(), b"\n")
            times[label].append(float(worker.stdout.readline()))
    for worker in workers.values():
        worker.communicate()
    for label, seconds in times.items():
        ratio = np.median(np.divide(seconds, times["lite"]))
        print(f"{name:13} {label:22} {np.median(seconds) * 1e3:6.1f} ms {ratio:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--old", help="a checkout of another release")
    parser.add_argument("--openvino", help="a Python that has it, without openvino-telemetry")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("resnet18", "mobilenet_v2"):
            compare(name, given, Path(scratch))


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["serve"] else main()

"""Times a network on a GPU in lite, plain ONNX Runtime and PyTorch, in turns in one process.

On CUDA, inputs and outputs stay in GPU memory, a pass is timed until it has ended there, and each
runtime also runs from a CUDA graph. Float32 means no TF32, for all three.
The first two can also be timed on that machine's CPU.
"""

import functools
import importlib.util
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from time_model import sample

import lite

from .recorded import Recorded
from .runtimes import Opened
from .suite import FLOAT, Case

Figures = dict[str, dict[str, Any]]

ROUNDS = 5
FLOAT16_ERROR = 0.02  # the norm of the error, as a share of the output's


def _has_cuda_memory(device: str) -> bool:
    return device.partition(":")[0] in ("cuda", "tensorrt")


def in_lite(case: Case, device: str, precision: str, graph: bool) -> Opened:
    recorded = Recorded(case.model)
    names = [*recorded.feed, *recorded.outputs] if _has_cuda_memory(device) else []
    network = lite.Network(
        case.model, device, precision=precision, cuda_graph=graph, on_device=names
    )
    for name, array in recorded.feed.items():
        network.input(name).copy_from(array)
    return Opened(lambda: network.forward(True), lambda name: network.output(name).numpy())


def _has_torch_model(case: Case, device: str) -> bool:
    described = case.name in FLOAT and case.derived("layers.json").exists()
    return described and device != "webgpu" and importlib.util.find_spec("torch") is not None


def _onnx_file(case: Case, device: str, precision: str) -> Path:
    """PyTorch's export, or else lite's."""
    if case.suffix == ".onnx" and precision == "float32":
        return case.model
    if not _has_torch_model(case, device):
        lite.export(case.model, path := case.derived("lite.onnx"), fixed=True)
        return path
    from .torch_models import export

    if not (path := case.derived(f"pytorch.{precision}.onnx")).exists():
        recorded = Recorded(case.model)
        export(case, path, recorded.feed, recorded.outputs, precision)
    return path


def in_onnxruntime(case: Case, device: str, precision: str, graph: bool) -> Opened:
    """With its own optimiser, and its defaults but for TF32."""
    import onnxruntime

    path, recorded = _onnx_file(case, device, precision), Recorded(case.model)
    options, names = onnxruntime.SessionOptions(), list(recorded.outputs)
    if device == "webgpu":  # lite has registered the plugin
        found = [d for d in onnxruntime.get_ep_devices() if d.ep_name.startswith("WebGpu")]
        options.add_provider_for_devices(found[:1], {})
        session = onnxruntime.InferenceSession(path, options)
        return Opened(
            lambda: session.run(names, recorded.feed),
            lambda name: session.run([name], recorded.feed)[0],
        )
    number = int(device.partition(":")[2] or 0)
    cuda = {"device_id": number, "use_tf32": 0, "enable_cuda_graph": int(graph)}
    session = onnxruntime.InferenceSession(path, options, [("CUDAExecutionProvider", cuda)])
    binding, values = session.io_binding(), {}
    for name, array in {**recorded.feed, **recorded.outputs}.items():
        is_input = name in recorded.feed
        array = array.astype(precision) if array.dtype == np.float32 else array
        array = array if is_input else np.zeros_like(array)
        values[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", number)
        bind = binding.bind_ortvalue_input if is_input else binding.bind_ortvalue_output
        bind(name, values[name])
    return Opened(lambda: session.run_with_iobinding(binding), lambda name: values[name].numpy())


def _torch_device(device: str) -> str:
    return f"cuda:{device.partition(':')[2] or 0}"


def in_pytorch(case: Case, device: str, precision: str, graph: bool) -> Opened:
    """Eager, with cuDNN's search for the fastest kernels."""
    import torch

    from .torch_models import TorchModel

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    torch.cuda.set_device(_torch_device(device))
    module, outputs = TorchModel(case, _torch_device(device), precision), {}
    recorded = Recorded(case.model)
    inputs, names = module.inputs(recorded.feed), list(recorded.outputs)

    @torch.inference_mode()
    def start() -> None:
        results = module(*inputs)
        outputs.update(zip(names, results if len(names) > 1 else [results], strict=True))

    def finished(start: Callable[[], None]) -> Callable[[], None]:
        return lambda: (start(), torch.cuda.synchronize())

    finished(start)()
    if graph:
        with torch.cuda.graph(recording := torch.cuda.CUDAGraph()):
            start()
    run = finished(recording.replay if graph else start)
    return Opened(run, lambda name: (module, outputs[name].cpu().numpy())[1])


def contenders(case: Case, device: str, precision: str) -> dict[str, Callable[[], Opened]]:
    runtimes = {"lite": in_lite}
    if _has_torch_model(case, device):
        runtimes |= {"ONNX Runtime": in_onnxruntime, "PyTorch": in_pytorch}
    elif precision == "float32":
        runtimes |= {"ONNX Runtime": in_onnxruntime}
    return {
        name + ", graph" * graph: lambda runtime=runtime, graph=graph: runtime(
            case, device, precision, graph
        )
        for graph in (False, True)[: 1 + device.startswith("cuda")]
        for name, runtime in runtimes.items()
    }


def _plain_on_cpu(case: Case, threads: int) -> Opened:
    import onnxruntime

    options, feed = onnxruntime.SessionOptions(), Recorded(case.model).feed
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        _onnx_file(case, "cpu", "float32"), options, ["CPUExecutionProvider"]
    )
    return Opened(lambda: session.run(None, feed), lambda name: session.run([name], feed)[0])


def _lite_on_cpu(case: Case, threads: int) -> Opened:
    network, feed = lite.Network(case.model, "cpu", threads), Recorded(case.model).feed
    return Opened(lambda: network.run(feed), lambda name: network.run(feed)[name])


def timed_on_cpu(case: Case, threads: int, seconds: float) -> Figures:
    runtimes = {"lite": _lite_on_cpu, "ONNX Runtime": _plain_on_cpu}
    opened = {name: functools.partial(each, case, threads) for name, each in runtimes.items()}
    return _in_turns(case, opened, seconds, exact=True)


def timed(case: Case, device: str, precision: str, seconds: float) -> Figures:
    exact = precision == "float32" or "int8" in case.name
    return _in_turns(case, contenders(case, device, precision), seconds, exact)


def _let_threads_fall_asleep() -> None:
    """Waits up to half a second, since the idle threads of the runtime before go on spinning."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def _in_turns(
    case: Case, runtimes: dict[str, Callable[[], Opened]], seconds: float, exact: bool
) -> Figures:
    """For each contender its median `ms` and its `error`, or a `fault`, or why it `refused`."""
    recorded, figures, running = Recorded(case.model), {}, {}
    for name, open_it in runtimes.items():
        try:
            running[name] = open_it()
            sample(running[name].run, 0)
        except Exception as error:
            running.pop(name, None)
            is_fault = name.startswith("lite") and not isinstance(error, lite.UnsupportedModel)
            figures[name] = {"fault" if is_fault else "refused": str(error)[:200]}
    times: dict[str, list[float]] = {name: [] for name in running}
    for _ in range(ROUNDS):
        for name, opened in running.items():
            _let_threads_fall_asleep()
            opened.run()
            times[name] += sample(opened.run, seconds / ROUNDS, least=2)
    for name, opened in running.items():
        found = recorded.check(opened.read if exact else _in_float32(opened.read), exact)
        if found.get("error", 0) > FLOAT16_ERROR:
            found["fault"] = f"the error is {found['error']:.2g} of the output"
        figures[name] = {"ms": statistics.median(times[name]), **found}
    return figures


def _in_float32(read: Callable[[str], np.ndarray]) -> Callable[[str], np.ndarray]:
    return lambda name: read(name).astype(np.float32)

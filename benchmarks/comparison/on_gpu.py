"""Times a network on a GPU in lite, plain ONNX Runtime and PyTorch, in turns in one process.

On CUDA, inputs and outputs stay in GPU memory, a pass is timed until it has ended there, and each
runtime also runs from a CUDA graph. Float32 means no TF32, for all three.
"""

import importlib.util
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from time_model import sample

import lite

from .recorded import Recorded
from .runtimes import Opened
from .suite import FLOAT, Case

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
    if not _has_torch_model(case, device):
        lite.export(case.model, path := case.derived("lite.onnx"), fixed=True)
        return path
    from .torch_models import export

    if not (path := case.derived(f"pytorch.{precision}.onnx")).exists():
        export(case, path, _torch_device(device), precision)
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
    inputs, names = module.recorded_inputs(), list(Recorded(case.model).outputs)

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


def timed(case: Case, device: str, precision: str, seconds: float) -> dict[str, dict[str, Any]]:
    """For each contender its median `ms` and its `error`, or a `fault`, or why it `refused`."""
    recorded, figures, running = Recorded(case.model), {}, {}
    for name, open_it in contenders(case, device, precision).items():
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
            times[name] += sample(opened.run, seconds / ROUNDS, least=2)
    for name, opened in running.items():
        exact = precision == "float32" or "int8" in case.name
        found = recorded.check(opened.read if exact else _in_float32(opened.read), exact)
        if found.get("error", 0) > FLOAT16_ERROR:
            found["fault"] = f"the error is {found['error']:.2g} of the output"
        figures[name] = {"ms": statistics.median(times[name]), **found}
    return figures


def _in_float32(read: Callable[[str], np.ndarray]) -> Callable[[str], np.ndarray]:
    return lambda name: read(name).astype(np.float32)

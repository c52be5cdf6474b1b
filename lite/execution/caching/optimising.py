"""Has ONNX Runtime optimise a stage once, so that later sessions need not."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

from lite.execution.ort.opening import save_optimised
from lite.ir.program import OnnxStage
from lite.settings import Settings


def optimised(stage: OnnxStage, settings: Settings, folder: Path) -> OnnxStage:
    """Weights that come out unchanged remain the stage's own arrays."""
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        graph, blob = Path(scratch, "model.onnx"), Path(scratch, "weights")
        save_optimised(stage, settings, graph, blob)
        model, weights = onnx.ModelProto.FromString(graph.read_bytes()), {}
        for number, tensor in enumerate(model.graph.initializer):
            if tensor.data_location != onnx.TensorProto.EXTERNAL:
                continue
            place = {entry.key: entry.value for entry in tensor.external_data}
            size, before = int(place["length"]), stage.weights.get(tensor.name)
            data = np.fromfile(blob, np.uint8, size, offset=int(place.get("offset", 0)))
            if place["location"] != blob.name or data.size != size:
                raise OSError("the optimised model was not written whole")
            same = before is not None and np.array_equal(before.reshape(-1).view(np.uint8), data)
            weights[f"w{number}"] = stage.weights[tensor.name] if same else data
            del tensor.external_data[:]
            tensor.external_data.add(key="location", value=f"w{number}")
            tensor.external_data.add(key="length", value=str(size))
    return stage._replace(model=model.SerializeToString(), weights=weights, optimised=True)

"""Names the top classes in a batch job's results."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from lite.errors import InvalidInput
from lite.inputs.labels import TOP, Labels, class_outputs, has_classes, labels_for, top_classes
from lite.ir.dtypes import Array
from lite.model import Model
from lite.workers.worker_spec import require_count


class Classes(NamedTuple):
    outputs: Sequence[str] = ()
    labels: Sequence[str] = ()
    top: int = TOP

    def of(self, values: Array) -> list[dict[str, Any]]:
        """Returns the top classes, or none if the output does not have one value for each label."""
        fits = has_classes(values.shape, self.labels)
        return top_classes(values, self.top, self.labels) if fits else []

    def identity(self) -> dict[str, Any]:
        digest = hashlib.sha256(json.dumps(self.labels).encode()).hexdigest()[:16]
        return {"labels": digest, "top": self.top} if self.outputs else {}


def classes_for(model: Model, labels: Labels | None, top: int | None) -> Classes:
    require_count("top", top)
    if (names := labels_for(model, labels)) is None:
        if top is not None:
            raise InvalidInput("`top` counts the classes to name, and needs `labels`")
        return Classes()
    shapes = {info.name: info.shape for info in model.outputs}
    return Classes(class_outputs(shapes, names), names, top or TOP)

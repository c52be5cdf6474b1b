"""Puts what ONNX Runtime reports in the model's own terms: errors, placements and profiles.

ONNX Runtime knows a node only by its name. A node that is named `op12_3` was made for the model's
operator at position 12, which `Program.origins` describes.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lite.errors import OutOfMemory, RunFailed
from lite.execution.ort.providers import PROVIDERS
from lite.program import HostStage, Program
from lite.settings import Settings

ERROR_PREFIX = r"^\[ONNXRuntimeError\] : \d+ : \w+ : "
_NO_MEMORY = "Available memory of|Failed to allocate memory|bad_alloc|out of memory"


class KernelTime(NamedTuple):
    origin: int | None  # the operator's position; None for a node that ONNX Runtime added
    duration: float  # seconds


def _position(text: str) -> int | None:
    """Returns the position of the operator behind the first node that `text` names, if any."""
    node = re.search(r"(?<![A-Za-z])op(\d+)_\d", text)
    return int(node[1]) if node else None


def _origin(program: Program, text: str) -> str | None:
    return None if (position := _position(text)) is None else program.origins.get(position)


def explained(error: Exception, program: Program, settings: Settings, origin: str) -> RunFailed:
    """Turns a failure into one line, which starts with `origin` or the operator that it names."""
    text = " ".join(str(error).split())
    place = f"{found}: " if (found := origin or _origin(program, text)) else ""
    if isinstance(error, MemoryError | OutOfMemory) or re.search(_NO_MEMORY, text):
        limit, room = settings.memory_limit, f"{settings.device} has"
        room = f"its limit of {limit:,} bytes (`memory_limit`)" if limit else room
        return OutOfMemory(f"{place}it needs more memory than {room}")
    text = text.rpartition("Status Message: ")[2].rpartition(" was false. ")[2]
    return RunFailed(place + re.sub(rf"{ERROR_PREFIX}|\S+\.(cc|h|cpp):\d+ \S+ ", "", text)[:300])


def cpu_nodes(program: Program, sessions: Sequence[Any]) -> list[str]:
    """Lists the nodes and stages that run on the CPU. The sessions need `record_placement`."""
    found = []
    for stage, session in zip(program.stages, sessions, strict=True):
        if isinstance(stage, HostStage):
            found.append(f"numpy, for {stage.origin}")
            continue
        for part in session.get_provider_graph_assignment_info():
            for node in part.get_nodes() if part.ep_name == PROVIDERS["cpu"].name else ():
                origin = _origin(program, node.name)
                found.append(f"{node.op_type}, for {origin}" if origin else node.op_type)
    return found


def end_profile(sessions: Sequence[Any]) -> list[list[KernelTime]]:
    """Returns the kernels' times for each run so far. The sessions need a `profile_prefix`."""
    runs: dict[int, list[KernelTime]] = {}
    for session in filter(None, sessions):
        path = Path(session.end_profiling())
        try:
            events = json.loads(path.read_text())
        except (OSError, ValueError):  # ONNX Runtime does not report a failed write
            raise RunFailed(f"there is no room for a profile in {path.parent}") from None
        count = 0
        for event in events:
            count += (name := event["name"]) == "model_run"
            # The time of a subgraph's nodes is part of that of the node that holds it.
            if name.endswith("_kernel_time") and not re.search(r"\d_in\d", name):
                runs.setdefault(count, []).append(KernelTime(_position(name), event["dur"] / 1e6))
    return list(runs.values())

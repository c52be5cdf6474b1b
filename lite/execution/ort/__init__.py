"""Runs a `Program` on ONNX Runtime. Nothing here knows of MegEngine."""

import os

from lite.execution.ort import installation

# ONNX Runtime reports usage unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
installation.require()

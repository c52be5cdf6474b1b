"""Models over HTTP, in the Open Inference Protocol. docs/serving.md is the manual."""

from lite.serving.on_ray import deployment, start
from lite.serving.on_uvicorn import application, run

__all__ = ["application", "deployment", "run", "start"]

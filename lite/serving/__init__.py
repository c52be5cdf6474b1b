"""Serves models over HTTP, in the Open Inference Protocol. docs/serving.md is the manual."""

from lite.serving.applications import application
from lite.serving.on_aiohttp import run
from lite.serving.on_ray import deployment, start

__all__ = ["application", "deployment", "run", "start"]

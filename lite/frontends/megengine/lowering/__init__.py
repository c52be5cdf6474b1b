"""Turns a graph of MegEngine's operators into nodes, for given input shapes."""

from lite.frontends.megengine.lowering import ops
from lite.frontends.megengine.lowering.convert import build

__all__ = ["build", "ops"]

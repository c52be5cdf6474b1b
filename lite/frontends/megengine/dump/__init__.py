"""Reads untrusted bytes into a graph, through containers, ciphers and both dump formats."""

from lite.frontends.megengine.dump.container import ModelFile, read_model

__all__ = ["ModelFile", "read_model"]

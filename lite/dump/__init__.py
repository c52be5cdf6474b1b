"""Untrusted bytes to a graph: containers, ciphers and both dump formats."""

from lite.dump.container import ModelFile, read_model

__all__ = ["ModelFile", "read_model"]

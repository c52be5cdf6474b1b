"""Defines the intermediate representation: nodes, values, and how to build and rewrite them.

This file imports nothing, since most of the package needs `onnx`, and a cached start does not.
"""

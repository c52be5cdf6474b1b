"""Holds the passes that rewrite an `OperatorGraph`. They need no input sizes.

A variable that survives a pass keeps its value.
"""

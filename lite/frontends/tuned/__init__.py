"""Runs chosen layers of a float model in int8, for dumps and ONNX files alike.

A front end finds the `steps` that could read bytes. A `Plan` writes them as lite's own operators,
and `lowering` makes nodes of those.
"""

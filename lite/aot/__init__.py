"""Compiles a model ahead of time, to a file that the C runtime of capi/runtime runs."""

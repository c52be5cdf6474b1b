"""Holds the passes that are particular to ONNX Runtime."""

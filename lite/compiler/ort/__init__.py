"""The passes that are particular to ONNX Runtime."""

"""Kernels in C, which ONNX Runtime runs as custom operators. `src/` has their source."""

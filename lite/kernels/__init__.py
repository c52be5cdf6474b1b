"""This package has the C kernels of `src/`, which ONNX Runtime runs as custom operators."""

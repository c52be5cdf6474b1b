"""Runs ONNX Runtime's CUDA provider with no GPU. stub.h says what that can show."""

"""Passes for the CPU's kernels."""

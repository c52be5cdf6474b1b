"""Holds the passes that prepare a graph for the CPU's kernels."""

"""Compiles a graph to a program: graph passes, lowering, node passes."""

"""Fits finished nodes to a GPU's providers."""

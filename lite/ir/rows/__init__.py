"""Proves that a graph keeps the rows of a batch apart. `proof.py` has the overview."""

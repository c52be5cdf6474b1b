"""Inspects, verifies, times, tunes and exports models."""

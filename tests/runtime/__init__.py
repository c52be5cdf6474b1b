"""Helps to test the C runtime, and the files that are compiled for it."""

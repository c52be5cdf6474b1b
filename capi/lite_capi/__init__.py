"""Translates the C calls of liblite.so to `lite.compat`. This package has no Python API."""

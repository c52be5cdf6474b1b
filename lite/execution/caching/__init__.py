"""Keeps compiled programs on disk, ready to open."""

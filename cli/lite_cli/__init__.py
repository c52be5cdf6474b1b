"""Implements the `lite-run` command, which turns arguments into calls and results into text."""

"""Rewrites nodes for a target, and writes them out as a `Program`."""

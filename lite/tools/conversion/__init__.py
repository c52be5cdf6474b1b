"""Turns a checkpoint into a dump that has been checked against the eager model."""

"""Finds the fastest settings for a model."""

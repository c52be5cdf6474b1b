"""Holds what batch jobs and servers share: a worker's model, its batches, and Ray's cluster."""

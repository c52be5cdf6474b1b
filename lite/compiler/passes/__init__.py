"""Holds the passes that belong to no one kind of device."""

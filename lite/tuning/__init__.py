"""Holds the record of a tuning. Pickles name this path."""

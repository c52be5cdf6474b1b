"""Implements the calls of MegEngine Lite, for `megenginelite` and the C library alike."""

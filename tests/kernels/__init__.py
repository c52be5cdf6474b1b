"""Seeded cases for the native kernels, and the hosts that run them."""

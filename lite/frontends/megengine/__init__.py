"""Implements the front end for MegEngine's dumps.

`dump` reads a file into an `OperatorGraph`. `passes` simplify that graph, and need no sizes.
`lowering` then turns it into nodes for given input shapes. Nothing here knows the target.
"""

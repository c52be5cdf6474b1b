"""The front end for MegEngine's dumps.

`dump` reads a file into a `Graph` of MegEngine's operators. `passes` simplify that graph, and need
no sizes. `lowering` then turns it into nodes for given input shapes.
"""

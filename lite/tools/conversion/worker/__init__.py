"""Holds the part of a conversion that runs in MegEngine's interpreter, and never in lite's.

That may be Python 3.7, and has no lite: so imports are relative, and the syntax is old.
"""

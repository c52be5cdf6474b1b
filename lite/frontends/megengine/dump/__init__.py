"""Reads untrusted bytes into a graph, through containers, ciphers and both dump formats."""

"""The core of liblite.so: it translates C calls to `megenginelite`. It has no Python API."""

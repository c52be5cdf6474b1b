"""What the calls of MegEngine Lite mean, for `megenginelite` and the C library alike."""

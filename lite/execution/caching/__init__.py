"""The compiled-model cache: programs on disk, ready to open."""

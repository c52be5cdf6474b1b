"""Holds the parts of check_gpu.py and of pack_gpu_check.py."""

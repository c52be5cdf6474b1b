"""Reads files of arrays and pictures as a model's inputs, for lite-run, batch jobs and serving."""

import re

PICTURE_SUFFIXES = tuple(".png .jpg .jpeg .bmp .webp .tif .tiff .ppm .pgm .pfm".split())
PICTURE_KINDS = "PNG, JPEG, BMP, WebP, TIFF, PPM, PGM or PFM"

# How the files begin.
NUMPY_START = (b"\x93NUMPY", b"PK")
PICTURE_START = re.compile(
    rb"\x89PNG|\xff\xd8|BM.{13}\0\0\0|RIFF....WEBP|II[*+]\0|MM\0[*+]|P[1-6fF]\s", re.DOTALL
)

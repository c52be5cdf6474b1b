"""Cuts ONNX Runtime's CUDA provider down to the code that one GPU needs.

The library keeps its size and its layout. The rest of its GPU code becomes zeros, which compress.
"""

from lite.execution.ort.nvidia import GpuCode, fat_binaries


def _is_needed(codes: list[GpuCode]) -> bool:
    """Tells whether a fat binary is of the common kernels, which are built for many GPUs.

    The others are flash attention's and those of language models, and are three quarters of it all.
    """
    return len(codes) > 3


def shrunk(library: bytes, capability: int) -> bytes:
    data = bytearray(library)
    for binary in fat_binaries(library):
        fitting = [code for code in binary.values() if code.runs_on(capability)]
        kept = max(fitting, default=None) if _is_needed(list(binary.values())) else None
        for (start, stop), code in binary.items():
            if code != kept:
                data[start:stop] = bytes(stop - start)
    return bytes(data)

"""What this machine can do, found by running a small graph."""

import functools

import numpy as np

from lite.errors import Error
from lite.execution.ort.providers import PROVIDERS, device_count, device_named
from lite.execution.ort.session import Session
from lite.ir import Constant, DType, Graph, Input, Operator, Output, params
from lite.ir.dtypes import Array
from lite.ir.program import Target
from lite.kernels import libraries
from lite.settings import Settings

_SIZE = 64


def _square(dtype: str, settings: Settings) -> Array:
    """The product of two matrices that are full of 127."""
    from lite.backend.compiler import Compiler

    matrix = np.full((_SIZE, _SIZE), 127, dtype)
    graph = Graph(
        inputs=(Input("x", 0, DType(dtype), matrix.shape),),
        constants={1: Constant(DType(dtype), matrix)},
        operators=(Operator("MatrixMul", params.MatrixMul(), (0, 1), (2,)),),
        outputs=(Output("y", 2),),
        names={},
    )
    program = Compiler(graph, target=Target(signed_weights=True)).compile().program()
    return Session(program, settings).run([matrix])[0]


@functools.cache
def signed_weights_are_exact() -> bool:
    """Without VNNI, x86 kernels add pairs of uint8 x int8 products in 16 bits, which saturate."""
    return bool((_square("int8", Settings()) == 127 * 127 * _SIZE).all())


@functools.cache
def channel_block() -> int:
    """How many channels ONNX Runtime's blocked kernels take at a time; 0 if it has none here."""
    from lite import lower
    from lite.backend.cpu.nchwc import probe

    built = probe()
    try:
        session = Session(lower.emit(built, built.builder.nodes, built.outputs), Settings())
        return int(session.run([np.zeros((1, 4, 1, 1), np.float32)])[0].shape[1])
    except Error:
        return 0


def target_for(graph: Graph, settings: Settings) -> Target:
    """What the device offers. A probe runs only if its answer can matter to the graph."""
    provider, weights = PROVIDERS[settings.device.kind], graph.constants.values()
    has_int8 = settings.int8 is not None or any(w.value.itemsize == 1 for w in weights)
    has_filters = any(weight.value.ndim > 1 for weight in weights)
    block = channel_block() if has_filters and settings.device.kind == "cpu" else 0
    library, for_int8 = libraries.chosen(settings), libraries.chosen(settings, untimed=True)
    return Target(
        own_runtime=True,
        signed_weights=has_int8 and not provider.on_gpu and signed_weights_are_exact(),
        on_gpu=provider.on_gpu,
        converts_precision=provider.compiles,
        extra_ops=frozenset(provider.extra_ops.split()),
        run=lambda program: Session(program, Settings()).run([]),
        channel_block=library.lanes if library else block,
        runtime_block=block,
        kernels=library.domain if library else "",
        int8_kernels=for_int8.domain if for_int8 else "",
        dot_products=bool(has_int8 and for_int8 and for_int8.has_dot_products()),
    )


@functools.cache
def _works(name: str) -> bool:
    try:
        _square("float32", Settings(device=device_named(name)))
    except Error:
        return False
    return True


def devices() -> list[str]:
    """The devices that a network can run on here, the CPU first."""
    names = [
        f"{kind}:{number}" if provider.cuda_memory else kind
        for kind, provider in PROVIDERS.items()
        for number in range(device_count(kind) if provider.cuda_memory else 1)
    ]
    return list(filter(_works, names))

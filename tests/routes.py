"""Compiles and runs models in ways that a Network reaches only on other machines or sizes."""

import os

from lite.compilation import Compiler
from lite.execution.hardware import target_for
from lite.execution.ort.providers import PROVIDERS, device_named
from lite.execution.ort.session import Session
from lite.ir.faults import SizesNeeded
from lite.model import loaded
from lite.settings import Settings

# What differs for CUDA.
GPU = {
    "on_gpu": True,
    "has_cudnn": True,
    "signed_weights": False,
    "channel_block": 0,
    "kernels": "",
    "int8_kernels": "",
}
GPU |= {"extra_ops": frozenset(PROVIDERS["cuda"].extra_ops.split())}


def compiled(model, shapes=None, target=None, **settings):
    """As a Network would, with each pass verified. `target` holds what differs on the machine."""
    settings.setdefault("kernels", os.environ.get("LITE_KERNELS", "auto"))
    graph, settings = loaded(model).graph, Settings(**{"verify_passes": True, **settings})
    machine = target_for(graph, settings)._replace(**target or {})
    return Compiler(graph, settings, machine).compile(shapes)


def run_compiled(compiled, arrays):
    return Session(compiled.program(), compiled.context.settings).run(arrays)


def dynamic_session(model, ranks, device="cpu"):
    """With every size unknown, and the int8 kernels of a processor without VNNI.

    None if an operator needs a size. A Network then keeps to fixed ones.
    """
    shapes, target = (
        [(None,) * rank for rank in ranks],
        {"signed_weights": False, "dot_products": False},
    )
    try:
        dynamic = compiled(model, shapes, target, device=device_named(device))
    except SizesNeeded:
        return None
    return Session(dynamic.program(), dynamic.context.settings)


def run_dynamic(network, feed, device="cpu"):
    arrays = [feed[info.name] for info in network.inputs]
    session = dynamic_session(network.model, [array.ndim for array in arrays], device)
    return session and dict(zip(network.model.output_names, session.run(arrays), strict=True))

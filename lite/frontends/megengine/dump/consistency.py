"""Checks what holds in every dump of MegEngine, but fails in one read as another release's."""

from lite.frontends.graph import Operator, OperatorGraph

_CONVOLUTIONS = ("Convolution", "ConvBiasForward")
_CONVOLUTION_FORMATS = ("NCHW4_NCHW32", "NCHW32_NCHW4", "NCHW4_NCHW", "NCHW4_NHWC")
_FILTER_BLOCKS = {"CHWN4": 4, "NCHW64": 64, "NCHW4_NHWC": 4}


def is_consistent(graph: OperatorGraph) -> bool:
    used = {output.variable for output in graph.outputs}
    for operator in graph.operators:
        used.update(operator.inputs)
    return not _reads_a_reserve(graph) and all(
        _is_needed(o, used) and _suits_its_format(o, graph) for o in graph.operators
    )


def _reads_a_reserve(graph: OperatorGraph) -> bool:
    """Tells whether anything but a gradient reads the cuDNN buffer of a BatchNorm."""
    norms = (o for o in graph.operators if o.type == "BatchNorm")
    reserves = {norm.outputs[-2] for norm in norms if len(norm.outputs) in (4, 6)}
    read = [v for o in graph.operators if o.type != "BatchNormBackward" for v in o.inputs]
    return not reserves.isdisjoint([*read, *(output.variable for output in graph.outputs)])


def _is_needed(operator: Operator, used: set[int]) -> bool:
    """Tells whether an operator's results are used, as they always are in a dump.

    A wrong count of outputs shifts the variables' numbers, and so leaves some unused.
    """
    *others, last = operator.outputs
    if operator.type == "BatchNorm" and operator.params.phase == "INFERENCE":
        return last in used and used.isdisjoint(others)  # those are never computed
    return not used.isdisjoint(operator.outputs)


def _suits_its_format(operator: Operator, graph: OperatorGraph) -> bool:
    layout = getattr(operator.params, "format", "NCHW")
    if layout == "NHWC_NCHW" or layout.endswith("IC_SMALL"):
        to_int8 = operator.output_dtype is not None and operator.output_dtype.name == "qint8"
        return operator.type == "WarpPerspective" and to_int8 == layout.endswith("IC_SMALL")
    if "WINOGRAD" in layout:
        return operator.type == "ConvBiasForward"
    if operator.type in _CONVOLUTIONS:
        weights, block = graph.constants.get(operator.inputs[1]), _FILTER_BLOCKS.get(layout)
        return not (weights and block) or weights.value.shape[-1] == block
    if layout == "CHWN4":
        return operator.type != "WarpPerspective"
    return layout not in _CONVOLUTION_FORMATS

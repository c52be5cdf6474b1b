"""Rewrites operators of packed formats as NCHW ones.

    op[NCHW88](x)  ->  Pack(op[NCHW](Unpack(x)))

The pass remembers the plain copy of each packed variable, so none is unpacked twice. Elementwise
operators and Concat move to the plain copies too. With two convolutions in NCHW88,
`Convolution(RELU(Convolution(x)))` becomes

    x -> Unpack -> Convolution -> RELU -> Convolution -> Pack

So a Pack survives only where something else reads the packed values. At the ends of a network it
meets the file's own reshapes and transposes, which `lite.ir.views` cancels.
"""

from lite.frontends.graph import Constant, Operator, OperatorGraph
from lite.frontends.megengine import params
from lite.frontends.megengine.layouts import LAYOUTS, Layout, sides
from lite.frontends.megengine.passes.editor import Editor

# What each input is: data as the operator reads it (x) or gives it (y), a filter (w), or other (-).
_ROLES = {
    "Convolution": "xw",
    "Convolution3D": "xw",
    "ConvBiasForward": "xwyy",
    "BatchConvBiasForward": "xwyy",
    "ConvolutionBackwardData": "wyx",
    "Convolution3DBackwardData": "wyx",
    "Pooling": "x",
    "PoolingBackward": "xxx",
    "AdaptivePooling": "x-",
    "AdaptivePoolingBackward": "x-xx",
    "Resize": "x-",
    "WarpPerspective": "x---",
    "Remap": "x-",
}
# In NHWC these follow OpenCV and compute something else, so they keep that format.
_OWN_NHWC = ("Resize", "WarpPerspective", "Remap")
_ELEMENTWISE = ("Elemwise", "ElemwiseMultiType", "TypeCvt", "PowC")


def undo_layouts(graph: OperatorGraph) -> OperatorGraph:
    rewrite = _Rewrite(graph)
    for operator in graph.operators:
        if not (rewrite.formatted(operator) or rewrite.between(operator)):
            rewrite.editor.add(operator)
    return rewrite.editor.finish()


class _Rewrite:
    def __init__(self, graph: OperatorGraph) -> None:
        self.editor = Editor(graph)
        self.copies: dict[tuple[int, Layout], int] = {}  # the plain copy of each packed variable
        self.packed: dict[int, str] = {}  # the results of Pack, and their layout

    def formatted(self, operator: Operator) -> bool:
        if operator.type not in _ROLES or operator.params.format in ("NCHW", "NCDHW"):
            return False
        layouts = sides(operator.params.format)
        if layouts is None or (operator.type in _OWN_NHWC and layouts[0] == "NHWC"):
            return False
        inputs = []
        for role, variable in zip(_ROLES[operator.type], operator.inputs, strict=False):
            if role == "w":
                batched = operator.type == "BatchConvBiasForward"
                how = params.Relayout(layouts[0], "GROUP" if batched else operator.params.sparse)
                variable = self._relayout(operator, "UnpackFilter", how, variable)
            elif role != "-":
                variable = self._plain(operator, variable, layouts[role == "y"])
            inputs.append(variable)
        plain = operator.params._replace(format="NCDHW" if "3D" in operator.type else "NCHW")
        if isinstance(plain, params.ConvBias):
            plain = params.UnpackedConvBias(*plain)
        self._replace(operator, layouts[1], params=plain, inputs=tuple(inputs))
        return True

    def between(self, operator: Operator) -> bool:
        """Moves an operator that reads a Pack's result to the plain side, and tells if it could."""
        name = next((self.packed[v] for v in operator.inputs if v in self.packed), None)
        if name is None or operator.type not in (*_ELEMENTWISE, "Concat"):
            return False
        layout, changed = LAYOUTS[name], operator.params
        if operator.type == "Concat":
            axes = layout.axes.split()
            if not -len(axes) <= changed.axis < len(axes) or axes[changed.axis] == "k":
                return False
            changed = params.Axis([c for c in "ncdhw" if c in axes].index(axes[changed.axis]))
        if not all(self._has_copy(variable, layout) for variable in operator.inputs):
            return False
        inputs = tuple(self._plain(operator, variable, name) for variable in operator.inputs)
        self._replace(operator, name, params=changed, inputs=inputs)
        return True

    def _replace(self, operator: Operator, layout: str, **changes: object) -> None:
        (output,) = operator.outputs
        if layout == "NCHW":
            self.editor.derive(operator, output, **changes)
            return
        copy = self.copies[output, LAYOUTS[layout]] = self.editor.derive(operator, None, **changes)
        self._relayout(operator, "Pack", params.Relayout(layout), copy, output)
        self.packed[output] = layout

    def _relayout(
        self, origin: Operator, kind: str, how: params.Relayout, x: int, output: int | None = None
    ) -> int:
        return self.editor.derive(
            origin, output, type=kind, params=how, inputs=(x,), output_dtype=None
        )

    def _has_copy(self, variable: int, layout: Layout) -> bool:
        constant = self.editor.constants.get(variable)
        if constant is not None and (variable, layout) not in self.copies:
            plain = _unpacked(constant, layout)
            if plain is not None:
                self.copies[variable, layout] = self.editor.constant(plain)
        return (variable, layout) in self.copies

    def _plain(self, reader: Operator, variable: int, name: str) -> int:
        if name == "NCHW":
            return variable
        layout, casts = LAYOUTS[name], []
        # Unpack in front of casts, next to whatever packed the values.
        while not self._has_copy(variable, layout):
            producer = self.editor.producers.get(variable)
            if producer is None or producer.type != "TypeCvt":
                copy = self._relayout(reader, "Unpack", params.Relayout(name), variable)
                self.copies[variable, layout] = copy
            else:
                casts.append(producer)
                variable = producer.inputs[0]
        copy = self.copies[variable, layout]
        for cast in reversed(casts):
            copy = self.copies[cast.outputs[0], layout] = self.editor.derive(cast, inputs=(copy,))
        return copy


def _unpacked(constant: Constant, layout: Layout) -> Constant | None:
    """Returns a constant in NCHW, or None unless it broadcasts there as it does in the layout."""
    axes, value = layout.axes.split(), constant.value
    if value.shape == (1,):
        return constant
    if value.ndim != len(axes):
        return None
    value = value.transpose([axes.index(letter) for letter in "nckdhw" if letter in axes])
    if "k" in axes:
        n, c, k, h, w = value.shape
        if k != layout.block and c * k != 1:
            return None
        value = value.reshape(n, c * k, h, w)
    return constant._replace(value=value)

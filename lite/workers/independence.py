"""Decides for which input shapes a model's rows are proved to be independent."""

from lite.errors import ShapeError, UnsupportedModel, quoted
from lite.model import Model, loaded
from lite.program import MAX_RANK, Shape

Form = tuple[tuple[str, Shape], ...]  # the inputs that are given, with their sizes after axis 0

_ODD_SIZE = 7  # unlikely to be the size of another axis
_MOST_VERDICTS = 1024


def batched_inputs(model: Model) -> dict[str, Shape]:
    """Returns the dumped shape of each input that a batch joins: those that have no default."""
    inputs = loaded(model).graph.inputs
    needed = [item for item in inputs if item.default is None] or inputs
    return {item.name: item.shape for item in needed}


class Independence:
    """Proves for which shapes a model keeps the rows of axis 0 apart.

    The constructor refuses a model that may mix them at its dumped sizes.
    """

    def __init__(self, model: Model) -> None:
        self._model, inputs = model, loaded(model).graph.inputs
        form: Form = tuple((name, shape[1:]) for name, shape in batched_inputs(model).items())
        if reason := self._objection(form) if inputs else "the model has no inputs":
            _ = model.outputs  # if it fails at its own shapes too, that is the error to show
            raise UnsupportedModel(f"axis 0 is no batch: {reason}. Run it without a batch size")
        self._dumped = {item.name: item.shape[1:] for item in inputs}
        self._verdicts = {form: True}

    def holds(self, form: Form) -> bool:
        """Tells whether feeds of this form may be joined.

        One proof serves for all sizes of the axes that differ from the dumped ones, unless the
        model needs to know them.
        """
        widened = tuple((name, _widened(shape, self._dumped[name])) for name, shape in form)
        return self._verdict(widened) or self._verdict(form)

    def _verdict(self, form: Form) -> bool:
        if (verdict := self._verdicts.get(form)) is None:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts = {}
            verdict = self._verdicts[form] = self._objection(form) is None
        return verdict

    def _objection(self, form: Form) -> str | None:
        from lite.compilation import Compiler
        from lite.frontends.megengine.row_rules import rules
        from lite.ir.faults import SizesNeeded
        from lite.ir.rows.proof import objection

        given, graph = dict(form), loaded(self._model).graph
        if any(len(shape) >= MAX_RANK for shape in given.values()):
            return f"an input has more than {MAX_RANK} axes"

        def shapes(rows: int | None) -> list[Shape]:
            return [(rows, *given[i.name]) if i.name in given else i.shape for i in graph.inputs]

        batched = [place for place, item in enumerate(graph.inputs) if item.name in given]
        try:
            compiler = Compiler(graph)
            lowered = compiler.compile(shapes(None)).lowered
            names = [quoted(output.name) for output in graph.outputs]
            own = {} if graph.is_onnx else rules(compiler.graph.operators, lowered)
            reason = objection(lowered, batched, names, own)
            if reason is None and lowered.checks:  # One of them may fix the size.
                compiler.compile(shapes(_ODD_SIZE))
        except SizesNeeded as refusal:
            return f"{refusal.operators[0]} needs to know the number of rows"
        except (ShapeError, UnsupportedModel) as error:
            return f"the model takes no other size there ({' '.join(str(error).split())})"
        return reason


def _widened(shape: Shape, dumped: Shape) -> Shape:
    if len(shape) != len(dumped):
        return shape
    return tuple(size if size == own else None for size, own in zip(shape, dumped, strict=True))

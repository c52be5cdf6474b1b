"""Why an operator could not be lowered. Each holds only the reason; the caller adds the place."""


class Mismatch(Exception):
    """The operands' shapes, types or values do not fit the operator."""


class Unsupported(Exception):
    """The operator is valid, and lite cannot compute it exactly."""


class NeedsSize(Unsupported):
    """A size that is unknown until the run is needed as a number."""

    def __init__(self) -> None:
        super().__init__("it needs a size or value that is known only during a run")

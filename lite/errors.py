"""The errors that lite raises. All derive from RuntimeError, which older programs catch."""


class Error(RuntimeError):
    """The base of every error of lite."""


class InvalidModel(Error):
    """The bytes are no model, are damaged, or cannot be decrypted."""


class UnsupportedModel(Error):
    """The model is sound, but holds something that lite cannot run exactly."""


class InvalidInput(Error):
    """An argument, or an input's name, dtype, shape or value, does not fit."""


class DeviceUnavailable(Error):
    """The requested device cannot be used on this machine."""


class RunFailed(Error):
    """A run stopped before it gave its outputs. The network stays usable."""


def quoted(name: object, limit: int = 120) -> str:
    """Show text from a model on one line, with nothing in it that a terminal would obey."""
    text = str(name)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return f'"{shown}{"..." if len(text) > limit else ""}"'

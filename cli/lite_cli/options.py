"""Declares the flags that several commands share, and connects a command to its code.

Nothing here imports lite, so that `--help` and usage errors answer at once.
"""

import importlib
import math
import re
import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import click

Options = SimpleNamespace


def switch(name: str, help: str) -> click.Option:
    return click.Option([name], is_flag=True, help=help)


def option(name: str, metavar: str, help: str, **more: Any) -> click.Option:
    return click.Option(name.split(), metavar=metavar, help=help, **more)


def count(
    name: str, help: str, default: int | None = None, least: int = 1, most: int | None = None
) -> click.Option:
    kind = click.IntRange(least, most)
    return option(name, "N", help, type=kind, default=default, show_default=True)


def magnitude(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(f"{text} is not a number from 0 up")
    return float(text)


def share(text: str) -> float:
    """Parses a number from 0 to 1, or a percentage."""
    number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= number <= 1:
        raise ValueError(f"{text} is no share such as 0.99 or 99%")
    return number


def axes(text: str) -> bool | tuple[int, ...]:
    """Parses a list of axes, or gives True for "all"."""
    if text != "all" and not re.fullmatch(r"\d(, ?\d)*", text):
        raise ValueError(f"{text} is no list of axes such as 2,3")
    return text == "all" or tuple(map(int, text.split(",")))


def _numbers(text: str) -> tuple[float, ...]:
    numbers = tuple(map(float, text.split(",")))
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"{text} is not finite")
    return numbers


def _size(text: str) -> tuple[int, ...]:
    if text != "keep" and not re.fullmatch(r"[1-9]\d{0,3}x[1-9]\d{0,3}", text):
        raise ValueError(f"{text} is neither `keep` nor WIDTHxHEIGHT, each below 10,000")
    return () if text == "keep" else tuple(map(int, text.split("x")))


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower())
    if match is None:
        raise ValueError(f"{text} is no size such as 512MiB or 2GB")
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


JSON = switch("--json", "Print one JSON report, and nothing else.")
INPUT = option(
    "--input",
    "NAME:VALUE",
    "A .npy, .npz or .json file, a picture, a shape {1,3,224,224} or numbers 1,2. Repeat it, or "
    "join items with ';'. Other inputs get seeded data.",
    multiple=True,
)
PLACE = [
    option("--device", "NAME", "cpu (default), cuda[:N], webgpu, or another: see lite-run doctor."),
    count("--threads", "Default: all CPUs that it may use."),
]
TUNING = option("--tuning", "FILE", "What `lite-run tune` found for this model.")
SHAPE_RANGE = option(
    "--shape-range shape_ranges",
    "NAME:MIN[:OPT]:MAX",
    "Compile once for an input's sizes, as in data:1x3x224x224:8x3x224x224.",
    multiple=True,
)
DEVICE = [
    *PLACE,
    TUNING,
    option("--precision", "NAME", "On a GPU: float32, tf32 or float16.", default="float32"),
    switch("--cuda-graph", "Record the kernels once, and replay them."),
    SHAPE_RANGE,
    switch("--qdq", "Give TensorRT or OpenVINO int8 as Q/DQ nodes. They round differently."),
    option("--cache-dir", "DIR", "Keep compiled models there. Default: $LITE_CACHE_DIR."),
    option("--memory-limit", "SIZE", "Bound the working memory, as in 512MiB.", type=byte_count),
    switch("--low-memory", "Leave the weights in the file. Runs are slower."),
    option(
        "--skip-pass skip_passes", "NAME", "Switch an optional pass off, or all.", multiple=True
    ),
    option("--print-after", "NAME", "Print the graph after a pass, or all.", multiple=True),
    switch("--verify-passes", "Check the graph after each pass."),
]
PICTURES = [
    option("--size", "WxH|keep", "Resize pictures. Default: to the input's size.", type=_size),
    option(
        "--resample",
        "bilinear|bicubic|opencv",
        "The filter: one of Pillow's, as in PyTorch, or cv2.resize's, as in MegEngine's zoos.",
        type=_choice("bilinear", "bicubic", "opencv"),
    ),
    click.Option(
        ["--crop/--no-crop"], default=None, help="Keep a picture's proportions; take its centre."
    ),
    option("--crop-ratio", "X", "0.875 is Resize(256) with CenterCrop(224).", type=share),
    count("--letterbox", "Keep the proportions, and pad with N as YOLOX does.", least=0, most=255),
    option("--layout", "nchw|nhwc", "Default: by the input's shape.", type=_choice("nchw", "nhwc")),
    option(
        "--channels",
        "rgb|bgr",
        "The model's order of colours, which colour pictures need. MegEngine's zoos use bgr.",
        type=_choice("rgb", "bgr"),
    ),
    option(
        "--depth",
        "8|16|float|any",
        "The values that the model takes, which pictures of more than 8 bits need.",
        type=_choice("8", "16", "float", "any"),
    ),
    option(
        "--mean", "A,B,C", "Subtracted from a picture's values, as a rule 0 to 255.", type=_numbers
    ),
    option("--scale", "A,B,C", "Divides them after that.", type=_numbers),
]
LABELS = option("--labels", "FILE", "Class names: one to a line, or JSON.")
PICTURE_INPUT = option(
    "--picture-input",
    "[rgb|bgr]",
    "Take decoded uint8 pictures of any size, [N,H,W,C], and prepare them in the graph.",
    is_flag=False,
    flag_value="rgb",
    type=_choice("rgb", "bgr"),
)
WRITER = option("--writer", "RELEASE", "The MegEngine that wrote a dump, if that is unclear.")
READING = [
    option("--decryption", "NAME", "The cipher of a bare encrypted model."),
    option("--key-file", "FILE", "The bytes of a built-in cipher's key. Default: MegEngine's."),
    switch("--compressed", "The dump's weights are compressed."),
    WRITER,
]


def with_flags(message: str) -> str:
    """Rewrites a message of lite for the command line.

    Keywords in backticks become the running command's flags, and advice to convert a file becomes a
    whole command.
    """
    from lite.errors import with_keywords_as

    options = (p for p in click.get_current_context().command.params if isinstance(p, click.Option))
    flags = {option.name: option.opts[-1] for option in options}
    flags.setdefault("samples", flags.get("inputs", ""))
    code = " --code net.py:Net" * ("its code with `" in message)
    whole = f"lite-run convert FILE{code} --input 'x:{{1,3,224,224}}' --python PYTHON -o net.mge"
    message = message.replace("`lite-run convert`", f"`{whole}`")
    return with_keywords_as(message, flags.get)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Prints a warning without Python's file name and source line."""
    click.echo(f"warning: {message}", err=True)


def command(
    module: str, help: str, flags: Sequence[click.Parameter], takes_model: bool = True
) -> click.Command:
    """Makes a command that calls `main(options)` of `module`, which may return an exit status."""

    def callback(**values: Any) -> None:
        warnings.showwarning = _show_warning
        try:
            import lite
        except ImportError as error:
            raise click.ClickException(str(error)) from None
        try:
            status = importlib.import_module(f"lite_cli.{module}").main(Options(**values))
        except BrokenPipeError:
            raise  # click ends quietly
        except ModuleNotFoundError as error:
            from lite.installation import lacking_module

            raise click.ClickException(lacking_module(error.name)) from None
        except (lite.Error, OSError, MemoryError) as error:
            lines = [line.strip() for line in str(error).splitlines()] or ["not enough memory"]
            message = lines[0] + (f": {'; '.join(lines[1:])}" if lines[1:] else "")
            raise click.ClickException(with_flags(message)) from None
        raise click.exceptions.Exit(status or 0)

    parameters = [*[click.Argument(["model"])] * takes_model, *flags]
    return click.Command(module, callback=callback, params=parameters, help=help)

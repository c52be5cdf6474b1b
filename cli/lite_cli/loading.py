"""Opens the model that the flags describe."""

import os
from pathlib import Path
from typing import Any

import click

import lite
from lite.errors import quoted_path
from lite.tools.annotating import annotated
from lite.tools.packaging import set_built_in_key
from lite_cli.options import DEVICE, Options
from lite_cli.pictures import picture_options


def use_key(options: Options) -> None:
    if options.key_file:
        set_built_in_key(Path(options.key_file).read_bytes())


def read_model(options: Options) -> lite.Model:
    use_key(options)
    return lite.Model(
        options.model,
        decryption=options.decryption,
        compressed=options.compressed,
        writer=options.writer,
        low_memory=getattr(options, "low_memory", False),
    )


def annotated_model(options: Options) -> lite.Model:
    """Reads the model, and adds the labels and the preprocessing that its new file is to store."""
    model, pictures = read_model(options), picture_options(options)
    return annotated(model, pictures, options.labels, options.picture_input)


def require_one_key(options: Options) -> None:
    if options.encrypt is not None and bool(options.key_file) == options.builtin_key:
        raise click.UsageError(
            "--encrypt needs either --key-file, or --builtin-key for MegEngine's own key, "
            "which is public and so hides nothing"
        )


def network_options(options: Options) -> dict[str, Any]:
    """Returns the DEVICE flags, as keyword arguments of `lite.Network`."""
    return {str(flag.name): getattr(options, str(flag.name)) for flag in DEVICE}


def spare_the_model(options: Options, *outputs: str | None) -> None:
    for path in filter(None, outputs):
        if os.path.exists(path) and os.path.samefile(path, options.model):
            raise lite.InvalidInput(
                f"{quoted_path(path)} is the model itself; write to another file"
            )

"""Reads the inputs that two runs are compared on, and formats their agreement."""

from collections.abc import Sequence

import lite
from lite.tools.gates import percent
from lite_cli.feeds import Feed
from lite_cli.options import Options
from lite_cli.pictures import picture_options

COLUMNS = ("norm", "top-1")


def cells(entry: lite.Agreement | lite.OutputVerdict) -> tuple[str, str]:
    return f"{entry.norm:.3g}", "-" if entry.top1 is None else percent(entry.top1)


def input_files(model: lite.Model, given: Feed, options: Options) -> Sequence[Feed] | None:
    """Returns the samples of `--inputs`, each completed by the `given` inputs."""
    if options.inputs is None:
        return None
    from lite.inputs.samples import input_files

    return input_files(options.inputs, model, given, picture_options(options))

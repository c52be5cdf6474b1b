"""`lite-run`: picks the subcommand. Without one, the arguments name a model to run."""

import sys

from lite_cli.config import config
from lite_cli.run import run

SUBCOMMANDS = {"config": config}


def main() -> None:
    command, name, arguments = run, "lite-run", sys.argv[1:]
    if arguments and arguments[0] in SUBCOMMANDS:
        command, name = SUBCOMMANDS[arguments[0]], f"{name} {arguments[0]}"
        arguments = arguments[1:]
    command.main(arguments, name, help_option_names=["-h", "--help"])

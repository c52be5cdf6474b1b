"""`lite-run`: picks the subcommand. Without one, the arguments name a model to run."""

import sys

import click

from lite_cli.commands import RUN, SUBCOMMANDS
from lite_cli.gflags import respelled


def main() -> None:
    command, name, arguments = RUN, "lite-run", sys.argv[1:]
    if arguments and arguments[0] in SUBCOMMANDS:
        command, name = SUBCOMMANDS[arguments[0]], f"{name} {arguments[0]}"
        arguments = arguments[1:]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a model's names need not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    try:
        status = command.main(
            respelled(command, arguments),
            name,
            standalone_mode=False,
            help_option_names=["-h", "--help"],
        )
    except click.ClickException as error:
        hint = f" See `{name} --help`." if isinstance(error, click.UsageError) else ""
        message = error.format_message()
        click.echo(f"Error: {message.rstrip('.') + '.' if hint else message}{hint}", err=True)
        status = error.exit_code
    except click.Abort:
        status = 130
    sys.exit(status or 0)

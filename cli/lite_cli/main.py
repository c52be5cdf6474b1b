"""Starts `lite-run`, and picks the subcommand. Without one, the arguments name a model to run."""

import functools
import signal
import sys

import click

from lite_cli.commands import RUN, SUBCOMMANDS
from lite_cli.gflags import respelled


class _Ended(KeyboardInterrupt):
    """A signal asks the process to end. The exception's argument is the signal's number."""


@functools.wraps(signal.default_int_handler)  # by this, a long run knows to stop for it
def _interrupt(number: int, _: object) -> None:
    if not isinstance(sys.exception(), KeyboardInterrupt):  # a repeat must not stop the cleanup
        raise _Ended(number)


def _clean_up_on_signals() -> None:
    """Makes SIGTERM and SIGHUP unwind as Ctrl-C does, which removes drafts and ends workers."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _interrupt)


def main() -> None:
    command, name, arguments = RUN, "lite-run", sys.argv[1:]
    if arguments and arguments[0] in SUBCOMMANDS:
        command, name = SUBCOMMANDS[arguments[0]], f"{name} {arguments[0]}"
        arguments = arguments[1:]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a model's names need not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    if command.name != "serve":  # which first finishes the requests in flight
        _clean_up_on_signals()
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
    except click.Abort as abort:
        cause = abort.__cause__
        status = 128 + (cause.args[0] if isinstance(cause, _Ended) else signal.SIGINT)
    sys.exit(status or 0)

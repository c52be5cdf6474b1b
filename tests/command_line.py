"""Runs lite-run through its real entry point."""

import json
import subprocess
import sysconfig
from pathlib import Path

from click.testing import CliRunner

from lite_cli.commands import SUBCOMMANDS
from recorded import MODELS

DIGITS, SEVEN = MODELS / "digits.mge", MODELS / "seven.npy"
LITE_RUN = Path(sysconfig.get_path("scripts"), "lite-run")


def lite_run(*arguments, timeout=120, **more):
    command = [LITE_RUN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **more)


def succeeds(*arguments, **more):
    done = lite_run(*arguments, **more)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def report(*arguments, status=0):
    def refuse(constant):
        raise AssertionError(f"{constant} is no JSON")

    done = lite_run(*arguments, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout, parse_constant=refuse)


def fails(*arguments, status=1):
    done = lite_run(*arguments)
    assert done.returncode == status and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def in_process(name, *arguments, status=0):
    """A subcommand without the start of an interpreter. Gives what it prints."""
    done = CliRunner().invoke(SUBCOMMANDS[name], list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output

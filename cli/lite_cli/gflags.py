"""Rewrites gflags' spellings into click's."""

from collections.abc import Sequence
from pathlib import Path

import click

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
_MOST_FILES = 100


def _lines(path: str) -> list[str]:
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise click.UsageError(f"cannot read the flag file {path!r}: {error}") from None
    return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


def respelled(command: click.Command, arguments: Sequence[str]) -> list[str]:
    """Rewrites one or two dashes, `_` or `-`, `--noflag`, `--flag=false` and `--flagfile`."""
    flags = {n: p for p in command.params if isinstance(p, click.Option) for n in p.opts}
    waiting, result, files = list(reversed(arguments)), list[str](), 0
    while waiting:
        word = waiting.pop()
        if word == "--":
            return [*result, word, *reversed(waiting)]
        given, equals, value = word.partition("=")
        name = given if given in flags else f"--{given.lstrip('-').replace('_', '-')}"
        if not word.startswith("-"):
            result.append(word)
        elif name == "--flagfile":
            if (files := files + 1) > _MOST_FILES or not (equals or waiting):
                raise click.UsageError("--flagfile needs a file that does not include itself")
            waiting += reversed(_lines(value if equals else waiting.pop()))
        elif name in flags and not flags[name].is_flag:
            result += [name, value] if equals else [name, *waiting[-1:]]
            waiting = waiting if equals else waiting[:-1]
        elif name in flags or (name.startswith("--no") and f"--{name[4:]}" in flags and not equals):
            on = _TRUTHS.get(value.lower()) if equals else name in flags
            name = name if name in flags else f"--{name[4:]}"
            if on is None or not flags[name].is_flag:
                raise click.UsageError(f"{word!r} is no way to write {name}")
            flag = _Switch(name)
            result = [w for w in result if not (isinstance(w, _Switch) and w == flag)]
            result += [flag] if on else flags[name].secondary_opts
        else:
            result.append(name if name == "--help" else word)
    return result


class _Switch(str):
    """Tells a switch from another flag's value of the same spelling."""

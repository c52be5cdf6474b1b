"""Implements `lite-run serve`."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import click

import lite
from lite.errors import listed, quoted
from lite.inputs.texts import read_text
from lite_cli.loading import network_options, read_model
from lite_cli.old_flags import note
from lite_cli.options import Options
from lite_cli.pictures import picture_options

_EXIT_WAIT = 4  # seconds


def _paths(given: Sequence[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for path in given:
        if (name := Path(path).stem) in paths:
            raise click.UsageError(f"two models have the name {quoted(name)}; rename one file")
        paths[name] = path
    return paths


def _files(flag: str, items: Sequence[str], names: Collection[str]) -> dict[str, str]:
    """Returns each model's file, from items NAME:FILE and a bare FILE for the other models."""
    files: dict[str | None, str] = {}
    for item in items:
        name = max((n for n in names if item.startswith(f"{n}:")), key=len, default=None)
        if name is None and ":" in item and not os.path.exists(item):
            raise click.UsageError(
                f"{flag} {quoted(item)} is no file, and names none of the models {listed(names)}"
            )
        if name in files:
            raise click.UsageError(f"{flag} is given twice; write NAME:FILE for each model")
        files[name] = item if name is None else item[len(name) + 1 :]
    return {n: files[n if n in files else None] for n in names if n in files or None in files}


def _exit_soon(status: int) -> None:
    """Ends the process in a few seconds, even if a thread is in a long kernel or is compiling."""
    timer = threading.Timer(_EXIT_WAIT, os._exit, [status])
    timer.daemon = True
    timer.start()


def main(options: Options) -> None:
    if options.replicas and not options.ray:
        raise click.UsageError("--replicas counts the processes on Ray, and needs --ray")
    if not options.host:  # as from an unset variable
        raise click.UsageError("--host is empty; 0.0.0.0 stands for all interfaces")
    paths, token = _paths([options.model, *options.models]), os.environ.get("LITE_SERVE_TOKEN")
    if options.token_file is not None:
        token = read_text(options.token_file)
    keywords: dict[str, Any] = network_options(options) | {
        "tuning": _files("--tuning", options.tuning, paths),
        "labels": _files("--labels", options.labels, paths),
        "pictures": picture_options(options),
        "token": token and token.strip(),
    }
    limits = [name for name in vars(options) if name.startswith("max_")]
    for name in ("batch_size", "batch_wait", "workers", "timeout", "access_log", *limits):
        keywords[name] = getattr(options, name)
    models = {n: read_model(Options(**vars(options) | {"model": p})) for n, p in paths.items()}

    def ready(url: str) -> None:
        if token is None and not options.host.startswith(("127.", "::1", "localhost")):
            note("whoever reaches this port can use the models: there is no --token-file")
        click.echo(f"serving {listed(models)} at {url}")

    place = {"host": options.host, "port": options.port}
    if not options.ray:
        application = lite.serving.application(models, **keywords)
        try:
            lite.serving.run(application, **place, on_ready=ready)
        except KeyboardInterrupt:
            _exit_soon(128 + signal.SIGINT)
            raise
        _exit_soon(0)
        return
    deployment = lite.serving.deployment(models, replicas=options.replicas or 1, **keywords)
    with contextlib.ExitStack() as stack:
        stack.enter_context(lite.batch.ray_cluster(options.ray))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # in place of Ray's own
        ready(stack.enter_context(lite.serving.start(deployment, **place)))
        while True:
            time.sleep(3600)

"""Starts or joins Ray, with nothing sent to anyone else.

Left alone, a new cluster asks the cloud metadata addresses where it runs, opens a socket towards
a public address to learn its own, listens on that, and writes a token into the home folder.
"""

import atexit
import contextlib
import functools
import logging
import os
import re
import shutil
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lite.errors import Error, InvalidInput, printable, quoted
from lite.extras import require_modules
from lite.workers import loopback

_SILENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # a head node may report even that reporting is off
    "ORT_DISABLE_TELEMETRY": "1",
}


def require_ray(address: object = "local") -> None:
    if not isinstance(address, str) or not re.fullmatch(r"local|auto|[^/]+:\d{1,5}", address):
        raise InvalidInput(
            f'a cluster is "local", "auto" or the HOST:PORT of its head, not {quoted(address)}'
        )
    require_modules("this", "ray", "ray")


@contextlib.contextmanager
def ray_cluster(address: str = "local") -> Iterator[None]:
    """Uses Ray while the block lasts: a new cluster on loopback, or the one at `address`.

    With "local" or "auto", a process that is connected to Ray stays on that cluster.
    """
    require_ray(address)
    import ray

    if ray.is_initialized():
        if address not in ("local", "auto", ray.get_runtime_context().gcs_address):
            raise InvalidInput(f"this process is on another Ray cluster than {quoted(address)}")
        yield
        return
    with _environment(_SILENT), loopback.no_probe(address == "local"):
        try:
            with loopback.checked_start() if address == "local" else contextlib.nullcontext():
                _init(address)
            yield
        finally:
            ray.shutdown(wait_for_processes=True)


def _init(address: str) -> None:
    import ray

    settings: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    is_new = address == "local"
    if is_new:  # on finding a TPU, Ray would ask the metadata server about it
        settings |= {"include_dashboard": False, "resources": {"TPU": 0}}
    try:
        if address not in ("local", "auto"):  # Ray would keep trying for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=20).close()
        with _environment(private_environment() if is_new else {}):
            ray.init(address, **settings)
    except Exception as error:  # Ray raises many kinds, and plain Exception too
        doing = "start Ray" if is_new else f"join Ray at {quoted(address)}"
        raise Error(f"cannot {doing}: {printable(error, 500)}") from error


def last_line(error: Exception) -> str:
    """Returns the cause of one of Ray's errors, which is the last line of a traceback."""
    return printable(str(error).strip().rpartition("\n")[2], 500)


def private_environment() -> dict[str, str]:
    """Returns the variables with which the processes of a new cluster keep to this machine."""
    home, token = _private_home(), os.path.expanduser("~/.ray/auth_token")
    values = {"HOME": home, "USERPROFILE": home, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    values["PYTHONUSERBASE"] = site.getuserbase()  # or workers would miss `pip install --user`
    if os.path.exists(token):  # this process may have read it already
        values["RAY_AUTH_TOKEN_PATH"] = os.environ.get("RAY_AUTH_TOKEN_PATH", token)
    return _SILENT | values


@functools.cache
def _private_home() -> str:
    """Makes one home folder for the process, since Ray keeps the token that it read there."""
    home = tempfile.mkdtemp(prefix="lite-ray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    # Only this file keeps Ray from asking the metadata addresses.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    token = Path(home, ".ray", "auth_token")
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(os.urandom(32).hex())
    return home


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)

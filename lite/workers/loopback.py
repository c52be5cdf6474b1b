"""Keeps a cluster that lite starts on loopback, or refuses to run it.

Ray has no setting for that, so it rests on two private names. They are looked up before anything
starts, and what the processes really listen on is checked afterwards.
"""

import contextlib
import importlib
import ipaddress
import os
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from lite.errors import Error, printable

_CLUSTER = ("ray._private.ray_constants", "ENABLE_RAY_CLUSTER")
_REPLICA_PORT = ("ray.serve._private.replica", "add_port_to_grpc_server")

_started: list[Any] = []  # the processes of this process's own cluster, without their children


def _refusal(reason: str) -> Error:
    import ray

    return Error(
        f"cannot keep Ray {ray.__version__} on loopback: {reason}. "
        "Use Ray 2.61, or join a cluster that you start yourself"
    )


def _holder(module: str, name: str) -> ModuleType:
    with contextlib.suppress(ImportError):
        if hasattr(found := importlib.import_module(module), name):
            return found
    raise _refusal(f"it has no {module}.{name}")


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return host == "localhost"


def _own_address() -> str:
    import ray

    return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call, unused-ignore]


@contextlib.contextmanager
def no_probe(is_new: bool) -> Iterator[None]:
    """Makes loopback this machine's address, except on joining: a driver then takes its node's.

    Ray reads its variable for this on import, which may have been long ago.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.nullcontext() if is_new else contextlib.suppress(Error):
            constants, name = _holder(*_CLUSTER), _CLUSTER[1]
            stack.callback(setattr, constants, name, getattr(constants, name))
            setattr(constants, name, False)
        stack.callback(_started.clear)
        yield


@contextlib.contextmanager
def checked_start() -> Iterator[None]:
    """Checks that the cluster which the block starts listens only on loopback."""
    import psutil  # Ray brings it

    before = psutil.Process().children()
    yield
    _started[:] = [child for child in psutil.Process().children() if child not in before]
    if not _is_loopback(address := _own_address()):
        raise _refusal(f"its node has the address {address}")
    check_cluster()


def check_cluster(but: int | None = None) -> None:
    """Raises if a process of the cluster listens beyond loopback, on any port other than `but`."""
    import psutil

    processes = list(_started)
    for process in _started:
        with contextlib.suppress(psutil.NoSuchProcess):
            processes += process.children(recursive=True)
    _check_listeners(processes, but)


def _check_listeners(processes: Iterable[Any], but: int | None = None) -> None:
    import psutil

    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            for found in process.net_connections("tcp"):
                host, port = found.laddr
                if found.status == psutil.CONN_LISTEN and port != but and not _is_loopback(host):
                    raise _refusal(f"{printable(process.name())} listens on {host}, port {port}")


def require_serve() -> None:
    """Raises unless Ray Serve can be kept on loopback. It is called before Serve starts."""
    if _is_loopback(_own_address()):
        _holder(*_REPLICA_PORT)
        if os.environ.get("RAY_SERVE_ENABLE_HA_PROXY") == "1":
            raise _refusal("with RAY_SERVE_ENABLE_HA_PROXY it listens on all interfaces")


def keep_replica() -> None:
    """Makes a replica bind its gRPC port to loopback, if the cluster is on loopback.

    Ray would open that port on all interfaces, after the replica's constructor has run.
    """
    if _is_loopback(own := _own_address()):
        replica, name = _holder(*_REPLICA_PORT), _REPLICA_PORT[1]
        add_port, host = getattr(replica, name), f"[{own}]" if ":" in own else own
        setattr(replica, name, lambda to, at: add_port(to, f"{host}:{at.rpartition(':')[2]}"))


def check_replica() -> None:
    import psutil

    if _is_loopback(_own_address()):
        _check_listeners([psutil.Process()])

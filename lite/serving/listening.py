"""Opens the socket that a server listens on."""

import socket
import sys
from numbers import Integral

from lite.arguments import require_type
from lite.errors import InvalidInput, quoted

BACKLOG = 2048  # connections that wait to be accepted
_FILES = 2**13


def allow_connections() -> None:
    """Raises the usual limit of 1,024 open files, which a few careless clients would reach."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _FILES if hard == resource.RLIM_INFINITY else min(hard, _FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def require_address(host: object, port: object) -> None:
    require_type("host", host, str, "a string")
    require_type("port", port, Integral, "a number")


def listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if not 0 <= port < 2**16:
            raise ValueError("a port is from 0 to 65535")
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError, ValueError) as error:
        raise InvalidInput(f"cannot listen on {quoted(host)}, port {port}: {error}") from None


def url_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"

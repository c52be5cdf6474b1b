"""The socket that a server listens on."""

import socket
from numbers import Integral

from lite.arguments import require_type
from lite.errors import InvalidInput, quoted


def require_address(host: object, port: object) -> None:
    require_type("host", host, str, "a string")
    require_type("port", port, Integral, "a number")


def listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if not 0 <= port < 2**16:
            raise ValueError("a port is from 0 to 65535")
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError, ValueError) as error:
        raise InvalidInput(f"cannot listen on {quoted(host)}, port {port}: {error}") from None


def url_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"

"""Makes the ASGI application from a caller's models and keywords."""

from collections.abc import Mapping
from typing import Any

from lite.extras import require_modules
from lite.inputs.labels import Labels
from lite.inputs.preprocessing import Preprocessing
from lite.serving.config import Models, ServerConfig
from lite.serving.limits import DEFAULT


def application(
    models: Models,
    *,
    batch_size: int | None = None,
    batch_wait: float = 0.005,
    workers: int = 1,
    max_queue: int | None = DEFAULT.max_queue,
    max_request_bytes: int = DEFAULT.max_request_bytes,
    max_pixels: int = DEFAULT.max_pixels,
    max_rows: int = DEFAULT.max_rows,
    max_input_bytes: int = DEFAULT.max_input_bytes,
    max_tensor_bytes: int = DEFAULT.max_tensor_bytes,
    max_response_bytes: int = DEFAULT.max_response_bytes,
    timeout: float = DEFAULT.timeout,
    access_log: bool = False,
    token: str | None = None,
    pictures: Preprocessing | None = None,
    labels: Labels | Mapping[str, Labels] | None = None,
    **options: Any,
) -> Any:
    """Opens the models, and gives an ASGI application for `run` or any ASGI server.

    `models` is one, a list or a dict by name; a path is named by its stem. `options` go to
    `Network`. `labels` and `tuning` are for all models, or dicts by name. With a `batch_size`,
    requests that arrive within `batch_wait` seconds are joined along axis 0. docs/serving.md
    explains the limits.
    """
    config = ServerConfig(**locals())
    require_modules("serving", "serve", "starlette", "prometheus_client", "python_multipart")
    from lite.serving.routes import make_application

    return make_application(config)

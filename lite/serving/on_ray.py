"""Serves the application, as a Ray Serve deployment."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from lite.arguments import require_type
from lite.errors import DeviceUnavailable, Error
from lite.inputs.labels import Labels
from lite.inputs.preprocessing import Preprocessing
from lite.serving.config import Models, ServerConfig
from lite.serving.limits import DEFAULT
from lite.serving.listening import listener, require_address, url_of
from lite.workers import loopback
from lite.workers.cluster import last_line, ray_cluster, require_ray
from lite.workers.worker_spec import require_count

_NAME = "lite"
_NO_LIMIT = 2**16  # requests
_GRACE = 15  # seconds for the requests in flight; Ray's own processes need some more to end


def deployment(
    model: Models,
    *,
    batch_size: int | None = None,
    batch_wait: float = 0.005,
    workers: int = 1,
    max_queue: int | None = None,
    max_request_bytes: int = DEFAULT.max_request_bytes,
    max_pixels: int = DEFAULT.max_pixels,
    max_rows: int = DEFAULT.max_rows,
    max_input_bytes: int = DEFAULT.max_input_bytes,
    max_tensor_bytes: int = DEFAULT.max_tensor_bytes,
    max_response_bytes: int = DEFAULT.max_response_bytes,
    timeout: float = DEFAULT.timeout,
    access_log: bool = False,
    token: str | None = None,
    replicas: int = 1,
    pictures: Preprocessing | None = None,
    labels: Labels | Mapping[str, Labels] | None = None,
    **options: Any,
) -> Any:
    """Returns a deployment for `start` or `ray.serve.run`, with `application` in each replica.

    Without a `max_queue`, any number of requests may wait.
    """
    keywords = {
        name: value for name, value in locals().items() if name not in ("model", "replicas")
    }
    require_ray()
    from ray import serve

    require_count("replicas", replicas)
    config = ServerConfig(model, **keywords)
    cpus, gpus = map(max, zip(*(spec.for_worker() for spec in config.specs.values()), strict=True))
    declare = serve.deployment(
        name=_NAME,
        num_replicas=replicas,
        max_ongoing_requests=_NO_LIMIT,  # or slow uploads would hold Ray's places
        graceful_shutdown_timeout_s=_GRACE,
        ray_actor_options={"num_cpus": cpus * workers, "num_gpus": gpus},
    )
    return declare(serve.ingress()(_Replica)).bind(config)


@contextlib.contextmanager
def start(application: Any, *, host: str = "127.0.0.1", port: int = 8000) -> Iterator[str]:
    """Serves while the block lasts, and gives the URL. Port 0 takes a free one.

    It starts a cluster on this machine, unless the process is connected to one.
    """
    require_address(host, port)
    require_ray()
    from ray import serve

    require_type("application", application, serve.Application, "what `deployment` gives")
    with listener(host, port) as trial:
        port = trial.getsockname()[1]
    with ray_cluster(), contextlib.ExitStack() as stack:
        _require_room(application)
        loopback.require_serve()
        if serve.status().proxies:
            raise Error("Ray Serve already runs on this cluster: deploy with `ray.serve.run`")
        quiet = {"log_level": "ERROR", "enable_access_log": False}
        logger = logging.getLogger("ray.serve")  # Serve sets this process's level back to INFO
        logger.addFilter(_is_trouble)
        stack.callback(logger.removeFilter, _is_trouble)
        stack.callback(serve.shutdown)
        try:
            serve.start("HeadOnly", {"host": host, "port": port}, logging_config=quiet)
            serve.run(application, name=_NAME, logging_config=quiet)
        except RuntimeError as error:
            raise Error(f"cannot serve the model: {last_line(error)}") from error
        stack.callback(serve.delete, _NAME)  # its replicas finish their requests, unlike the proxy
        loopback.check_cluster(but=port)
        yield url_of(host, port)


def _is_trouble(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING


def _require_room(application: Any) -> None:
    """Raises an error if the cluster lacks the replicas' CPUs or GPUs.

    Serve would wait for ever.
    """
    import ray

    bound, there = application._bound_deployment, ray.cluster_resources()  # noqa: SLF001
    for name in ("CPU", "GPU"):
        each = (bound.ray_actor_options or {}).get(f"num_{name.lower()}s") or 0
        if (needed := each * (bound.num_replicas or 1)) > there.get(name, 0):
            raise DeviceUnavailable(
                f"the replicas need {needed:g} {name}s, and Ray has {there.get(name, 0):g}"
            )


class _Replica:
    def __init__(self, config: ServerConfig) -> None:
        loopback.keep_replica()
        self._config = config

    def __serve_build_asgi_app__(self) -> Any:
        from lite.serving.routes import make_application

        return make_application(self._config)

    def check_health(self) -> None:
        """Checks the replica. Serve calls this before the first request, and every few seconds."""
        loopback.check_replica()

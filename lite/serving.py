"""A model over HTTP, as a Ray Serve deployment. docs/scaling.md describes the requests."""

import asyncio
import contextlib
import io
import ipaddress
import json
import logging
import math
import socket
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from lite.arguments import require_type
from lite.batch.batching import MixesRows, Outcome, stated
from lite.batch.cluster import last_line, ray_cluster, require_ray
from lite.batch.worker_spec import WorkerSpec, require_count
from lite.errors import (
    DeviceUnavailable,
    Error,
    InvalidInput,
    OutOfMemory,
    RunFailed,
    quoted,
)
from lite.inputs.arrays import TooLarge, write_arrays
from lite.inputs.feeds import Feed
from lite.inputs.pictures import Pictures
from lite.ir.dtypes import Array
from lite.model import Model, Source

__all__ = ["deployment", "start"]

_NAME = "lite"
_NPZ, _JSON = "application/x-npz", "application/json"


def deployment(
    model: Model | Source,
    *,
    batch_size: int | None = None,
    batch_wait: float = 0.005,
    max_request_bytes: int = 2**24,
    replicas: int = 1,
    pictures: Pictures | None = None,
    **options: Any,
) -> Any:
    """An application for `start` or `ray.serve.run`. `options` go to `Network`.

    With a `batch_size`, requests that arrive within `batch_wait` seconds are joined along axis 0.
    """
    require_ray()
    from ray import serve

    require_count("max_request_bytes", max_request_bytes)
    require_count("replicas", replicas)
    if not isinstance(batch_wait, int | float) or not 0 <= batch_wait < math.inf:
        raise InvalidInput(f"batch_wait must be seconds from 0 up, not {batch_wait!r}")
    spec = WorkerSpec(model, batch_size, pictures, options)
    cpus, gpus = spec.for_worker()
    declare = serve.deployment(
        name=_NAME,
        num_replicas=replicas,
        max_ongoing_requests=max(2 * (batch_size or 1), 8),  # one batch fills while another runs
        ray_actor_options={"num_cpus": cpus, "num_gpus": gpus},
    )
    return declare(_Service).bind(spec, batch_wait, max_request_bytes)


@contextlib.contextmanager
def start(application: Any, *, host: str = "127.0.0.1", port: int = 8000) -> Iterator[str]:
    """Serves while the block lasts, and gives the URL. Port 0 takes a free one.

    It starts a cluster on this machine, unless the process is connected to one.
    """
    require_type("host", host, str, "a string")
    require_type("port", port, Integral, "a number")
    require_ray()
    from ray import serve

    require_type("application", application, serve.Application, "what `deployment` gives")
    port = _free_port(host, port)
    with ray_cluster(), contextlib.ExitStack() as stack:
        _require_room(application)
        if serve.status().proxies:
            raise Error("Ray Serve already runs on this cluster: deploy with `ray.serve.run`")
        quiet = {"log_level": "ERROR", "enable_access_log": False}
        stack.callback(serve.shutdown)
        try:
            serve.start("HeadOnly", {"host": host, "port": port}, logging_config=quiet)
            serve.run(application, name=_NAME, logging_config=quiet)
        except RuntimeError as error:
            raise Error(f"cannot serve the model: {last_line(error)}") from error
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def _free_port(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as trial:
            return int(trial.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise InvalidInput(f"cannot listen on {quoted(host)}, port {port}: {error}") from None


def _require_room(application: Any) -> None:
    """Serve would wait for ever for what a cluster lacks."""
    import ray

    bound, there = application._bound_deployment, ray.cluster_resources()  # noqa: SLF001
    for name in ("CPU", "GPU"):
        each = (bound.ray_actor_options or {}).get(f"num_{name.lower()}s") or 0
        if (needed := each * (bound.num_replicas or 1)) > there.get(name, 0):
            raise DeviceUnavailable(
                f"the replicas need {needed:g} {name}s, and Ray has {there.get(name, 0):g}"
            )


class _Service:
    def __init__(self, spec: WorkerSpec, wait: float, limit: int) -> None:
        from ray import serve

        _keep_replica_on_loopback()
        self._spec, self._limit, self._runner = spec, limit, spec.open()
        size = spec.batch_size or 1

        @serve.batch(max_batch_size=size, batch_wait_timeout_s=wait if size > 1 else 0)
        async def run(feeds: list[Feed]) -> list[Outcome]:
            return await asyncio.to_thread(self._outcomes, feeds)

        self._run = run

    def _outcomes(self, feeds: list[Feed]) -> list[Outcome]:
        try:
            return self._runner.run(feeds)
        except MixesRows as error:
            logging.getLogger("ray.serve").error("Batching is off from now on: %s", error)
            self._runner.batch_size = None
            return self._runner.run(feeds)

    async def __call__(self, request: Any) -> Any:
        from starlette.responses import JSONResponse, Response

        if request.method == "GET":
            return JSONResponse(self._description())
        if request.method != "POST":
            return JSONResponse({"error": "use GET or POST"}, 405, {"Allow": "GET, POST"})
        try:
            feed = await asyncio.to_thread(self._feed, await self._body(request))
            if not isinstance(outputs := await self._run(feed), dict):
                raise outputs
            kind = _NPZ if _NPZ in request.headers.get("accept", "") else _JSON
            return Response(await asyncio.to_thread(_encoded, outputs, kind), media_type=kind)
        except (InvalidInput, RunFailed, MemoryError) as error:
            status = 422 if isinstance(error, RunFailed) else 400
            status = 413 if isinstance(error, TooLarge | OutOfMemory | MemoryError) else status
            return JSONResponse({"error": str(stated(error))}, status)

    def _description(self) -> dict[str, Any]:
        network = self._runner.network
        return {
            role: [{"name": i.name, "shape": i.shape, "dtype": i.dtype.name} for i in infos]
            for role, infos in (("inputs", network.inputs), ("outputs", network.outputs))
        }

    async def _body(self, request: Any) -> bytes:
        too_large = TooLarge(f"the request has more than {self._limit:,} bytes")
        if int(request.headers.get("content-length", 0)) > self._limit:
            raise too_large
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > self._limit:
                raise too_large
        return bytes(body)

    def _feed(self, body: bytes) -> Feed:
        is_json = body[:64].removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))
        return self._spec.feed(_from_json(body) if is_json else body, self._limit)


def _from_json(body: bytes) -> Feed:
    try:
        # As objects first: numpy would make null a NaN, and every item as wide as the longest text.
        arrays = {name: np.array(values, object) for name, values in json.loads(body).items()}
        if any(None in values.ravel().tolist() for values in arrays.values()):
            raise ValueError
        return {name: values.astype(np.float64) for name, values in arrays.items()}
    except (ValueError, TypeError, OverflowError, AttributeError, RecursionError) as error:
        reason = f": {error}" if isinstance(error, json.JSONDecodeError) else ""
        raise InvalidInput(
            f"the JSON must map each input's name to lists of numbers with equal rows{reason}"
        ) from None


def _encoded(outputs: Feed, kind: str) -> bytes:
    if kind == _JSON:
        return json.dumps({name: _plain(values) for name, values in outputs.items()}).encode()
    file = io.BytesIO()
    write_arrays(file, outputs)
    return file.getvalue()


def _plain(values: Array) -> Any:
    """JSON has no NaN or infinity. They become the words that `float` and JavaScript read."""
    if np.isfinite(values).all():
        return values.tolist()
    mixed = values.astype(object)
    mixed[~np.isfinite(values)] = list(map(json.dumps, values[~np.isfinite(values)].tolist()))
    return mixed.tolist()


def _keep_replica_on_loopback() -> None:
    """Each replica opens a gRPC port on all interfaces, and Ray has no setting for that."""
    import ray
    from ray.serve._private import replica

    own = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call, unused-ignore]
    address = ipaddress.ip_address(own)
    add_port = getattr(replica, "add_port_to_grpc_server", None)
    if address.is_loopback and add_port is not None:
        host = f"[{address}]" if address.version == 6 else str(address)
        vars(replica)["add_port_to_grpc_server"] = lambda server, at: add_port(
            server, at.replace("[::]", host)
        )

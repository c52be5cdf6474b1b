"""An inference request's way through one model: admission, decoding, the queue and the answer."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from lite.batch.batching import Outcome, stated
from lite.errors import Error, InvalidInput, OutOfMemory, RunFailed, quoted
from lite.inputs.arrays import TooLarge
from lite.inputs.feeds import Feed
from lite.inputs.labels import TOP, class_outputs
from lite.serving import plain, protocol
from lite.serving.batcher import Batcher
from lite.serving.bodies import read_body, require_size
from lite.serving.config import Config
from lite.serving.metrics import Metrics, ModelMetrics

Result = TypeVar("Result")

_GONE = 499  # nginx's status for a client that left
_WORTH_A_THREAD = 4096  # values to read or write as text


def json_response(
    document: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(document), status, headers, plain.JSON)


def error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, InvalidInput | RunFailed | MemoryError):
        status = 422 if isinstance(error, RunFailed) else 400
        status = 413 if isinstance(error, TooLarge | OutOfMemory | MemoryError) else status
        return json_response({"error": str(stated(error))}, status)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=_GONE)
    logging.getLogger("lite.serving").error("A request failed", exc_info=error)
    reason = str(error) if isinstance(error, Error) else "the server failed; its log has the cause"
    return json_response({"error": reason}, 500)


async def _computed(values: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """Short work stays on the event loop, since a change of threads would take longer."""
    if values < _WORTH_A_THREAD:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)


class Endpoint:
    def __init__(self, name: str, config: Config, metrics: Metrics) -> None:
        self.name, self._spec, self._config = name, config.specs[name], config
        self._metrics = ModelMetrics(metrics, name)
        runner = self._spec.open()
        self.batcher = Batcher(runner, config.workers, config.batch_wait, self._metrics.ran)
        self.network = runner.network
        shapes = {info.name: [n or 0 for n in info.shape] for info in self.network.outputs}
        self._outputs = list(shapes)
        self._labels: dict[str, list[str]] = {}
        if (labels := config.labels[name]) is not None:
            try:
                self._labels = dict.fromkeys(class_outputs(shapes, labels), labels)
            except InvalidInput as error:
                raise InvalidInput(f"model {quoted(name)}: {error}") from None
        self._pending = 0
        self._metrics.pending.set_function(lambda: self._pending)

    async def infer(self, request: Request) -> Response:
        return await self._counted(request, self._infer)

    async def plain(self, request: Request) -> Response:
        return await self._counted(request, self._plain)

    async def _counted(
        self, request: Request, answer: Callable[[Request, bytes], Awaitable[Response]]
    ) -> Response:
        """A request has its place before its body is read, so the queue bounds memory too."""
        start, limit = time.perf_counter(), self._config.max_request_bytes
        try:
            require_size(int(request.headers.get("content-length", 0)), limit)
            if self._pending == self._config.capacity:
                reason = f"the queue of {quoted(self.name)} is full; try again later"
                raise HTTPException(503, reason, {"Retry-After": "1"})
            self._pending += 1
            try:
                response = await answer(request, await read_body(request, limit))
            finally:
                self._pending -= 1
        except Exception as error:
            response = error_response(error)
        self._metrics.answered(response.status_code, time.perf_counter() - start)
        return response

    async def _infer(self, request: Request, body: bytes) -> Response:
        length = protocol.json_length(request.headers.get(protocol.JSON_LENGTH), body)
        ports = (self.network.inputs, self._outputs)
        asked = await _computed(length // 8, protocol.read_request, body, length, *ports)
        outputs = await self._run(request, asked.feed)
        as_text = sum(outputs[o.name].size for o in asked.outputs if o.classes or not o.binary)
        content, split = await _computed(
            as_text, protocol.write_response, self.name, asked, outputs, self._labels
        )
        if split is None:
            return Response(content, media_type=plain.JSON)
        headers = {protocol.JSON_LENGTH: str(split)}
        return Response(content, headers=headers, media_type="application/octet-stream")

    async def _plain(self, request: Request, body: bytes) -> Response:
        top = request.query_params.get("top", str(TOP)) if self._labels else str(TOP)
        if not (top.isdecimal() and len(top) < 10 and int(top)):
            raise InvalidInput(f"top must be a number from 1 up, not {quoted(top)}")
        limit = self._config.max_request_bytes
        feed = await asyncio.to_thread(plain.read_request, body, self._spec, limit)
        outputs = await self._run(request, feed)
        kind = plain.NPZ if plain.NPZ in request.headers.get("accept", "") else plain.JSON
        size = sum(values.size for values in outputs.values())
        content = await _computed(size, plain.write_response, outputs, kind, self._labels, int(top))
        return Response(content, media_type=kind)

    async def _run(self, request: Request, feed: Feed) -> Feed:
        if self._pending == 1 and self.batcher.is_quick(feed):
            (outcome,) = self.batcher.run([feed])
        else:
            outcome = await self._queued(request, feed)
        if not isinstance(outcome, dict):
            raise stated(outcome)
        return outcome

    async def _queued(self, request: Request, feed: Feed) -> Outcome:
        queued = self.batcher.submit(feed)
        watcher = None
        if self._pending > self._config.running:  # it may wait, and its client may give up
            watcher = asyncio.ensure_future(request.receive())
            watcher.add_done_callback(lambda done: done.cancelled() or queued.cancel())
        try:
            return await asyncio.wrap_future(queued)
        except asyncio.CancelledError:
            if watcher is not None and watcher.done():
                raise ClientDisconnect from None
            raise
        finally:
            if watcher is not None:
                watcher.cancel()

"""Takes an inference request through one model.

Its body arrives first, and holds no place meanwhile. Then it enters the backlog, is decoded,
has its cost checked, runs, and has its answer written. A step that is short takes place on the
event loop, and any other on a thread, which a `Waiter` abandons if nobody wants the answer.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from lite.errors import InvalidInput, quoted
from lite.inputs.feeds import Feed
from lite.inputs.labels import class_outputs
from lite.serving import bodies, json_text, plain, protocol
from lite.serving.backlog import Backlog
from lite.serving.batcher import Batcher
from lite.serving.config import ServerConfig
from lite.serving.costs import Cost, Costs
from lite.serving.metrics import Metrics, ModelMetrics
from lite.serving.questions import Extent, Question, Reply
from lite.serving.refusals import refusal
from lite.serving.transfers import Transfers
from lite.serving.waiting import Waiter
from lite.workers.batching import stated

_MOST_HELPERS = 8  # threads that decode, beyond one for each worker
_SHORT_TEXT = 2**15  # bytes of a request's JSON that are not worth a thread
_SHORT_ANSWER = 2**16  # bytes of an answer that are not worth a thread
_JSON_LENGTH = protocol.JSON_LENGTH.lower().encode()


class Endpoint:
    def __init__(
        self, name: str, config: ServerConfig, metrics: Metrics, transfers: Transfers
    ) -> None:
        self.name, self.spec, self._limits = name, config.specs[name], config.limits
        self._metrics, self._transfers = ModelMetrics(metrics, name), transfers
        runner = self.spec.open_compiled()
        self.network, runner.on_run = runner.network, self._metrics.ran
        shapes = {info.name: [n or 0 for n in info.shape] for info in self.network.outputs}
        self._labels: dict[str, list[str]] = {}
        if (labels := config.labels[name]) is not None:
            try:
                self._labels = dict.fromkeys(class_outputs(shapes, labels), labels)
            except InvalidInput as error:
                raise InvalidInput(f"model {quoted(name)}: {error}") from None
        self._costs = costs = Costs(self.spec, self.network, config.limits)
        ports, is_batched = (self.spec.inputs, [*shapes]), bool(self.spec.batch_size)
        self._served = protocol.Served(name, *ports, self._labels, is_batched, costs.room)

        workers, queue = config.workers, config.limits.max_queue
        self._capacity = None if queue is None else config.running + queue
        # There is room for what the workers run, and for what they will run next.
        room = max(workers * costs.room.inputs, 2 * config.running * costs.usual_bytes)
        self._backlog = Backlog(room)
        self._batcher = Batcher(runner, workers, config.batch_wait, costs.most_tensor_bytes)
        helpers = workers + min(-(-self.network.threads // 2), _MOST_HELPERS)
        self._readers = ThreadPoolExecutor(helpers, "lite-read")
        self._writers = ThreadPoolExecutor(helpers, "lite-write")
        self._pending = 0  # unlike the backlog, this counts those that are still arriving
        self._metrics.pending.set_function(lambda: self._pending)

    async def infer(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._serve(scope, receive, send, is_plain=False)

    async def plain(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._serve(scope, receive, send, is_plain=True)

    async def _serve(self, scope: Scope, receive: Receive, send: Send, is_plain: bool) -> None:
        start = time.perf_counter()
        self._pending += 1
        try:
            response = await self._answer(scope, receive, is_plain)
        except Exception as error:
            response = refusal(scope, error)
            # Its frames hold the request's arrays, in a cycle that only a collection would free.
            error.__traceback__ = error.__context__ = None
        finally:
            self._pending -= 1
        try:
            await response(scope, receive, send)
        finally:
            self._metrics.answered(response.status_code, time.perf_counter() - start)

    def _require_place(self) -> None:
        if len(self._backlog) == self._capacity:
            reason = f"the queue of {quoted(self.name)} is full (`max_queue`); try again later"
            raise HTTPException(503, reason, {"Retry-After": "1"})

    async def _answer(self, scope: Scope, receive: Receive, is_plain: bool) -> Response:
        headers, limit = dict(scope["headers"]), self._limits.max_request_bytes
        is_packed = bodies.check_headers(headers, limit)
        self._require_place()  # now too, to spare the client its upload
        body = await bodies.received(scope, receive, limit, self._transfers)
        if not body and b"upgrade" in headers and int(headers.get(b"content-length", 0)):
            raise InvalidInput(
                "the request offers HTTP/2, and the server in front of lite has dropped its body. "
                "Send HTTP/1.1: in Java, set the client's version to HTTP_1_1"
            )
        self._require_place()
        room = self._costs.room
        header = headers.get(_JSON_LENGTH)
        is_short = not (is_plain or is_packed) and protocol.json_length(header, body) < _SHORT_TEXT

        def read() -> Question:
            data = bodies.unpacked(body, limit) if is_packed else body
            if is_plain:
                return plain.read_request(Request(scope), data, self.spec, self._labels, room)
            return protocol.read_request(data, protocol.json_length(header, data), self._served)

        self._backlog.enter(wait := Waiter(receive, self._limits.timeout))
        try:
            question, cost = await self._decoded(read, is_short, wait)
            outputs = await self._run(question.feed, cost, wait)
            question = question._replace(feed={})  # which frees the inputs
            extents = {name: Extent.of(y.shape, y.itemsize) for name, y in outputs.items()}
            if self._costs.answer_bytes(question, extents) >= _SHORT_ANSWER:
                return await wait.result(self._writers.submit(self._long, question, outputs, wait))
            reply = question.reply(outputs)
            text = b"" if reply.document is None else json_text.dumps(reply.document).encode()
            return self._response(reply, text)
        finally:
            self._backlog.leave(wait)
            wait.close()

    async def _decoded(
        self, read: Callable[[], Question], is_short: bool, wait: Waiter
    ) -> tuple[Question, Cost]:
        early = read() if is_short else None  # its tensors are little more than views of the body
        if early is not None:
            wait.shorten(early.timeout)
            if (cost := self._costs.estimated(early)) is not None and self._backlog.has_room:
                self._backlog.charge(wait, cost.held)
                return early, cost

        def in_turn() -> tuple[Question, Cost]:
            if not self._backlog.await_room(wait):
                raise ClientDisconnect
            question = early or read()
            self._backlog.charge(wait, (cost := self._costs.exact(question)).held)
            return question, cost

        decoded = await wait.result(self._readers.submit(in_turn))
        wait.shorten(decoded[0].timeout)
        return decoded

    async def _run(self, feed: Feed, cost: Cost, wait: Waiter) -> Feed:
        if len(self._backlog) == 1 and self._batcher.is_quick(feed):
            (outcome,) = self._batcher.run([feed])
        else:
            outcome = await wait.result(self._batcher.submit(feed, cost))
        if not isinstance(outcome, dict):
            raise stated(outcome)
        return outcome

    def _long(self, question: Question, outputs: Feed, wait: Waiter) -> Response:
        reply, text = question.reply(outputs), bytearray()
        for piece in () if reply.document is None else json_text.pieces(reply.document):
            if wait not in self._backlog:
                raise ClientDisconnect
            text += piece.encode()
        return self._response(reply, text)

    def _response(self, reply: Reply, text: bytes | bytearray) -> Response:
        headers = [(b"content-type", reply.media_type.encode())]
        if text and reply.binary:
            headers.append((_JSON_LENGTH, b"%d" % len(text)))
        return bodies.Answer([text, *reply.binary], headers, self._transfers)

"""Builds the ASGI application, with its paths and the check of its token."""

import hmac
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from lite.errors import listed, no_such, quoted
from lite.serving import log, metadata, metrics
from lite.serving.config import ServerConfig
from lite.serving.endpoint import Endpoint
from lite.serving.limits import DEFAULT
from lite.serving.protocol import VERSION
from lite.serving.refusals import json_response, refusal
from lite.serving.transfers import Transfers

Handler = Callable[[Request], Any]  # gives a document, or an ASGI application that answers
_GET, _POST = ["GET", "HEAD"], ["POST"]


def make_application(config: ServerConfig) -> ASGIApp:
    """Opens the models, and does all the compiling that the flags foresee."""
    log.start(config.access_log)
    service, model = _Service(config), "/v2/models/{name}"

    def route(methods: list[str], path: str, handler: Handler) -> Route:
        return Route(path, _Path(methods, handler, config.token))

    routes = [
        route(methods, start + end, handler)
        for methods, end, handler in (
            (_POST, "/infer", lambda request: service.endpoint(request).infer),
            (_GET, "", lambda request: metadata.model(service.endpoint(request))),
            (_GET, "/ready", service.model_ready),
            (_GET, "/config", lambda request: metadata.configuration(service.endpoint(request))),
        )
        for start in (model, model + "/versions/{version}")
    ]
    routes += [
        route(_GET + _POST, "/models/{name}", service.plain),
        root := route(_GET + _POST, "/", service.plain),
        route(_GET, "/v2", lambda _: metadata.server()),
        route(_POST, "/v2/repository/index", service.index),
        route(_GET, "/metrics", service.metrics),
        # Probes carry no token.
        Route("/v2/health/live", _Path(_GET, lambda _: {"live": True}, None)),
        Route("/v2/health/ready", _Path(_GET, lambda _: {"ready": True}, None)),
    ]

    def unrouted(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http":
            return router.not_found(scope, receive, send)
        if scope["path"] == scope.get("root_path"):  # under a prefix, /PREFIX is the root too
            return root.app(scope, receive, send)
        reason = f"there is no path {quoted(scope['path'])}; inference is at /v2/models/NAME/infer"
        return refusal(scope, HTTPException(404, reason))(scope, receive, send)

    router = Router(routes, redirect_slashes=False, default=unrouted)  # few clients repeat a POST
    return log.with_access_log(router) if config.access_log else router


class _Path:
    """Checks a request's method and token, and sends what its handler gives or raises."""

    def __init__(self, methods: Sequence[str], handler: Handler, token: str | None) -> None:
        self._methods, self._handler, self._token = methods, handler, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if (method := scope["method"]) not in self._methods:
                allowed = ", ".join(self._methods)
                reason = f"{quoted(scope['path'])} takes {allowed}, not {method}"
                raise HTTPException(405, reason, {"Allow": allowed})
            self._require_token(request := Request(scope))
            result = self._handler(request)
        except Exception as error:
            result = refusal(scope, error)
        await (result if callable(result) else json_response(result))(scope, receive, send)

    def _require_token(self, request: Request) -> None:
        if self._token is None:
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            reason = "this server needs the header Authorization: Bearer TOKEN"
        elif not hmac.compare_digest(given.strip().encode(), self._token.encode()):
            reason = "the token is wrong"
        else:
            return
        raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})


class _Service:
    def __init__(self, config: ServerConfig) -> None:
        self._metrics, limits = metrics.Metrics(), config.limits
        # Transfers may hold what a full queue of the largest bodies would, and one answer more.
        places = config.running + max(limits.max_queue or 0, DEFAULT.max_queue or 0)
        transfers = Transfers(places * limits.max_request_bytes + limits.max_response_bytes)
        self._endpoints = {n: Endpoint(n, config, self._metrics, transfers) for n in config.specs}

    def endpoint(self, request: Request) -> Endpoint:
        name, version = map(request.path_params.get, ("name", "version"))
        if name is None and len(self._endpoints) > 1:
            raise HTTPException(404, f"use /models/NAME, with one of {listed(self._endpoints)}")
        name = name or next(iter(self._endpoints))
        if name not in self._endpoints:
            raise HTTPException(404, str(no_such("model", name, self._endpoints)))
        if version not in (None, VERSION):
            raise HTTPException(404, str(no_such("version", str(version), [VERSION])))
        return self._endpoints[name]

    def plain(self, request: Request) -> object:
        endpoint = self.endpoint(request)
        return endpoint.plain if request.method == "POST" else metadata.description(endpoint)

    def model_ready(self, request: Request) -> object:
        return {"name": self.endpoint(request).name, "ready": True}

    def index(self, request: Request) -> object:
        about = {"version": VERSION, "state": "READY", "reason": ""}
        return [{"name": name, **about} for name in self._endpoints]

    def metrics(self, request: Request) -> Response:
        return Response(self._metrics.text(), media_type=metrics.MEDIA_TYPE)

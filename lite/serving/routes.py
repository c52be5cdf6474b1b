"""The ASGI application: its paths, and its token."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from lite.errors import listed, no_such, quoted
from lite.serving import log, metadata, metrics
from lite.serving.config import Config
from lite.serving.endpoint import Endpoint
from lite.serving.limits import DEFAULT
from lite.serving.protocol import VERSION
from lite.serving.refusals import json_response, refusal
from lite.serving.transfers import Transfers

Handler = Callable[[Request], Awaitable[Any]]


def make_application(config: Config) -> Starlette:
    """Opens the models, and does all the compiling that the flags foresee."""
    log.start(config.access_log)
    service, model = _Service(config), "/v2/models/{name}"
    routes = [
        service.route(method, start + end, handler)
        for method, end, handler in (
            ("POST", "/infer", service.infer),
            ("GET", "", service.model_metadata),
            ("GET", "/ready", service.model_ready),
            ("GET", "/config", service.model_configuration),
        )
        for start in (model, model + "/versions/{version}")
    ]
    routes += [
        service.route("GET POST", "/models/{name}", service.plain),
        root := service.route("GET POST", "/", service.plain),
        service.route("GET", "/v2", service.server_metadata),
        service.route("POST", "/v2/repository/index", service.index),
        service.route("GET", "/metrics", service.metrics),
        # Probes carry no token.
        Route("/v2/health/live", _constant({"live": True})),
        Route("/v2/health/ready", _constant({"ready": True})),
    ]

    async def unrouted(request: Request, error: Any) -> Any:
        # Under Ray Serve's route prefix, /PREFIX is the root too.
        if request.scope["path"] == request.scope.get("root_path"):
            return await root.endpoint(request)
        return _no_route(request, error)

    application = Starlette(
        routes=routes,
        middleware=[Middleware(log.with_access_log)] * config.access_log,
        exception_handlers={HTTPException: unrouted},
    )
    application.router.redirect_slashes = False  # few clients repeat a POST
    return application


def _constant(document: object) -> Handler:
    async def answer(request: Request) -> Response:
        return json_response(document)

    return answer


def _no_route(request: Request, error: Any) -> Response:
    path = quoted(request.scope["path"])
    if error.status_code == 405:
        reason = f"{path} takes {error.headers['Allow']}, not {request.method}"
    else:
        reason = f"there is no path {path}; inference is at /v2/models/NAME/infer"
    return refusal(request.scope, HTTPException(error.status_code, reason, error.headers))


class _Service:
    def __init__(self, config: Config) -> None:
        self._token, self._metrics = config.token, metrics.Metrics()
        # Transfers may hold what a full queue of the largest bodies would, and one answer more.
        limits = config.limits
        places = config.running + max(limits.max_queue or 0, DEFAULT.max_queue or 0)
        transfers = Transfers(places * limits.max_request_bytes + limits.max_response_bytes)
        self._endpoints = {n: Endpoint(n, config, self._metrics, transfers) for n in config.specs}

    def route(self, methods: str, path: str, handler: Handler) -> Route:
        """`handler` gives a response, or a document for one."""

        async def answer(request: Request) -> Response:
            try:
                self._require_token(request)
                result = await handler(request)
            except HTTPException as error:
                return refusal(request.scope, error)
            return result if isinstance(result, Response) else json_response(result)

        return Route(path, answer, methods=methods.split())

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

    def _endpoint(self, request: Request) -> Endpoint:
        name, version = map(request.path_params.get, ("name", "version"))
        if name is None and len(self._endpoints) > 1:
            raise HTTPException(404, f"use /models/NAME, with one of {listed(self._endpoints)}")
        name = name or next(iter(self._endpoints))
        if name not in self._endpoints:
            raise HTTPException(404, str(no_such("model", name, self._endpoints)))
        if version not in (None, VERSION):
            raise HTTPException(404, str(no_such("version", str(version), [VERSION])))
        return self._endpoints[name]

    async def infer(self, request: Request) -> Response:
        return await self._endpoint(request).answer(request, is_plain=False)

    async def plain(self, request: Request) -> object:
        endpoint = self._endpoint(request)
        if request.method == "POST":
            return await endpoint.answer(request, is_plain=True)
        return metadata.description(endpoint)

    async def model_metadata(self, request: Request) -> object:
        return metadata.model(self._endpoint(request))

    async def model_configuration(self, request: Request) -> object:
        return metadata.configuration(self._endpoint(request))

    async def model_ready(self, request: Request) -> object:
        return {"name": self._endpoint(request).name, "ready": True}

    async def server_metadata(self, request: Request) -> object:
        return metadata.server()

    async def index(self, request: Request) -> object:
        about = {"version": VERSION, "state": "READY", "reason": ""}
        return [{"name": name, **about} for name in self._endpoints]

    async def metrics(self, request: Request) -> Response:
        return Response(self._metrics.text(), media_type=metrics.MEDIA_TYPE)

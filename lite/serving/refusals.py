"""Turns an error into its HTTP status, its answer and its line in the log."""

import dataclasses
import json
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Scope

from lite.errors import Error, InvalidInput, OutOfMemory, RunFailed, with_keywords_as
from lite.inputs.room import TooLarge
from lite.pictures.options import Pictures
from lite.serving import log
from lite.serving.limits import Limits
from lite.serving.questions import JSON
from lite.workers.batching import stated

_GONE = 499  # nginx's status for a client that left
_KEYWORDS = [*Limits._fields, *(field.name for field in dataclasses.fields(Pictures))]
_FLAGS = {keyword: "--" + keyword.replace("_", "-") for keyword in [*_KEYWORDS, "memory_limit"]}
_FLAGS["shape_ranges"] = "--shape-range"


def json_response(
    document: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(document), status, headers, JSON)


def refusal(scope: Scope, error: Exception) -> Response:
    """Logs an error and returns its response. An unexpected error's cause goes only to the log."""
    headers = None
    if isinstance(error, HTTPException):
        status, reason, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, InvalidInput | RunFailed | MemoryError):
        status, reason = 422 if isinstance(error, RunFailed) else 400, str(stated(error))
        status = 413 if isinstance(error, TooLarge | OutOfMemory | MemoryError) else status
    elif isinstance(error, ClientDisconnect):
        status, reason = _GONE, "the client left before its answer"
    else:
        status, reason = 500, "the server failed; its log has the cause"
        reason = str(error) if isinstance(error, Error) else reason
    reason = with_keywords_as(reason, _FLAGS.get)
    log.failure(scope, status, log.traced(error) if status == 500 else reason)
    return json_response({"error": reason}, status, headers)

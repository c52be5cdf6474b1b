"""Defines the limits on what requests may cost. Each field is named as its keyword and flag."""

import math
from typing import NamedTuple

from lite.arguments import require_type
from lite.errors import InvalidInput
from lite.workers.worker_spec import require_count


class Limits(NamedTuple):
    max_queue: int | None = 64  # requests for each model, beyond those that can run
    max_request_bytes: int = 2**24
    max_pixels: int = 2**26  # a phone's photo of 64 megapixels fits
    max_rows: int = 2**14
    max_input_bytes: int = 2**26  # the largest body of uint8 fits as float32
    max_tensor_bytes: int = 2**31
    max_response_bytes: int = 2**28
    timeout: float = 120  # seconds from the last byte of a request to its answer

    def check(self) -> None:
        queue, *counts, timeout = self
        if queue is not None and (not isinstance(queue, int) or queue < 0):
            raise InvalidInput(f"max_queue must be a number from 0 up, not {queue!r}")
        for name, count in zip(self._fields[1:], counts, strict=False):
            require_type(name, count, int, "a number")
            require_count(name, count)
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidInput(f"timeout must be seconds above 0, not {timeout!r}")


DEFAULT = Limits()

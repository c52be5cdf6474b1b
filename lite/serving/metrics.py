"""Defines a server's Prometheus metrics."""

import functools
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

MEDIA_TYPE = "text/plain; version=0.0.4"

_SECONDS = [step * 10.0**power for power in range(-4, 2) for step in (1, 2.5, 5)]


class Metrics:
    """Holds the metrics in their own registry, since a process may hold several applications."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        own: dict[str, Any] = {"namespace": "lite", "registry": self._registry}
        self.requests = Counter("requests", "Inference requests", ["model", "status"], **own)
        own["labelnames"] = ["model"]
        self.pending = Gauge("pending_requests", "Requests that arrive, wait or run", **own)
        timed: dict[str, Any] = {"buckets": [round(s, 5) for s in _SECONDS], **own}
        self.request_seconds = Histogram(
            "request_duration_seconds", "From the headers to the answer, for status 200", **timed
        )
        self.run_seconds = Histogram("run_duration_seconds", "Runs of the model", **timed)
        powers = [2**n for n in range(9)]
        self.batch_size = Histogram("batch_size", "Requests in a run", buckets=powers, **own)

    def text(self) -> bytes:
        return generate_latest(self._registry)


class ModelMetrics:
    def __init__(self, metrics: Metrics, name: str) -> None:
        self.pending = metrics.pending.labels(name)
        self._requests = functools.cache(functools.partial(metrics.requests.labels, name))
        self._request_seconds = metrics.request_seconds.labels(name)
        self._run_seconds = metrics.run_seconds.labels(name)
        self._batch_size = metrics.batch_size.labels(name)
        self._requests(200)  # so that the first request shows as a rise from 0

    def answered(self, status: int, seconds: float) -> None:
        self._requests(status).inc()
        if status == 200:
            self._request_seconds.observe(seconds)

    def ran(self, requests: int, seconds: float) -> None:
        self._batch_size.observe(requests)
        self._run_seconds.observe(seconds)

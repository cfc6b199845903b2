"""Prometheus metrics, served on loopback only."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..messages import Verdict

if TYPE_CHECKING:
    from .service import Service

log = logging.getLogger(__name__)


@contextmanager
def serve_metrics(service: "Service", port: int) -> Iterator[None]:
    """Answer scrapes from a thread, which only reads the service's counters."""
    registry = CollectorRegistry()
    registry.register(_Doors(service))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        log.error("the doors are served without metrics: port %d: %s", port, error.strerror)
        yield
        return
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _Doors(Collector):
    def __init__(self, service: "Service") -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily(
            "streamver_decisions", "Decisions", labels=["door", "decision"]
        )
        inputs = CounterMetricFamily(
            "streamver_input", "Packets and faults", labels=["door", "kind"]
        )
        ready = GaugeMetricFamily("streamver_ready", "A claim would be served", labels=["door"])
        session = self._service.session
        statuses = session.statuses if session and session.outbox.is_open else {}
        for door, memory in list(self._service.memories.items()):
            ready.add_metric([door], door in statuses and statuses[door].state == "ready")
            for kind, count in list(memory.counts.items()):
                (decisions if kind in get_args(Verdict) else inputs).add_metric([door, kind], count)
        yield from (decisions, inputs, ready)
        if session and statuses:
            lag = session.presence.lag(time.monotonic())
            yield GaugeMetricFamily("streamver_lag_seconds", "Age of the oldest heartbeat out", lag)

"""Prometheus metrics, served on loopback only."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...messages import Verdict
from ..door.rules import Memory
from ..mqtt.heartbeat import Status

Readings = Callable[[], tuple[Mapping[str, Status], float]]  # with the lag; none without a broker

log = logging.getLogger(__name__)


async def serve_metrics(memories: Mapping[str, Memory], readings: Readings, port: int) -> None:
    """Answer scrapes from a thread, which only reads the service's counters."""
    registry = CollectorRegistry()
    registry.register(_Doors(memories, readings))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        log.error("the doors are served without metrics: port %d: %s", port, error.strerror)
        return
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.to_thread(server.shutdown)
        server.server_close()


class _Doors(Collector):
    def __init__(self, memories: Mapping[str, Memory], readings: Readings) -> None:
        self._memories, self._readings = memories, readings

    def collect(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily(
            "streamver_decisions", "Decisions", labels=["door", "decision"]
        )
        inputs = CounterMetricFamily(
            "streamver_input", "Packets and faults", labels=["door", "kind"]
        )
        ready = GaugeMetricFamily("streamver_ready", "A claim would be served", labels=["door"])
        statuses, lag = self._readings()
        for door, memory in list(self._memories.items()):
            ready.add_metric([door], door in statuses and statuses[door].state == "ready")
            for kind, count in list(memory.counts.items()):
                (decisions if kind in get_args(Verdict) else inputs).add_metric([door, kind], count)
        yield from (decisions, inputs, ready)
        if statuses:
            yield GaugeMetricFamily("streamver_lag_seconds", "Age of the oldest heartbeat out", lag)

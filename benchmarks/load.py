"""Many doors speaking in real time, through mosquitto, to a real daemon."""

import itertools
import json
import socket
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import paho.mqtt.client as mqtt
import psutil
from streamver.daemons.door.packets import Packet

from streamver.io.audio import RATE
from tests.daemons.rig import Mosquitto, Site


@dataclass
class Visit:
    door: str
    claimed_at: float
    sent_at: list = field(default_factory=list)  # of each packet
    n_scores: int = 0
    decisions: list = field(default_factory=list)  # (time, message)


class Crowd:
    """Each door claims, speaks until it has a decision, rests, and claims again."""

    def __init__(self, bench, site, n_doors):
        self.doors, self.site = [f"d{n}" for n in range(n_doors)], site
        self.visits, self.states = {}, defaultdict(str)
        self._clips, self._names = (
            itertools.cycle(bench.clips),
            itertools.cycle(bench.trials.enrolments),
        )
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_connect, self.client.on_message = self._on_connect, self._on_message
        self.client.reconnect_delay_set(0.2, 0.2)
        self.client.connect("127.0.0.1", site.broker.port)
        self.client.loop_start()

    def start_daemon(self, **environment):
        """Return the seconds until every door is ready."""
        self.states.clear()
        started = time.perf_counter()
        doors = "".join(f"[doors.{door}]\n" for door in self.doors)
        self.daemon = self.site.daemon(self.site.config(doors), **environment)
        self.process = psutil.Process(self.daemon.popen.pid)
        while not self.is_ready:
            assert self.daemon.popen.poll() is None, self.daemon.output
            time.sleep(0.01)
        return time.perf_counter() - started

    @property
    def is_ready(self):
        return all(self.states[door] == "ready" for door in self.doors)

    def speak(self, seconds, packet_ms, claim=True, rest_packets=0):
        """Return the share of one core that the daemon used."""
        if not hasattr(self, "_talkers"):
            self._talkers = [
                self._talk(door, packet_ms, claim, rest_packets) for door in self.doors
            ]
        cpu, started = sum(self.process.cpu_times()[:2]), time.perf_counter()
        for turn in range(int(seconds * 1000 / packet_ms) * len(self.doors)):
            if (
                early := started + turn * packet_ms / 1000 / len(self.doors) - time.perf_counter()
            ) > 5e-4:
                time.sleep(early)
            next(self._talkers[turn % len(self.doors)])
        return (sum(self.process.cpu_times()[:2]) - cpu) / (time.perf_counter() - started)

    def reasons(self):
        return Counter(
            message["reason"] for visit in self.visits.values() for _, message in visit.decisions
        )

    def _talk(self, door, packet_ms, claim, rest_packets):
        size, seq = RATE * packet_ms // 1000, itertools.count()
        while True:
            owner, pcm = next(self._clips)
            attempt, visit = str(len(self.visits)), Visit(door, time.perf_counter())
            name = owner if len(self.visits) % 2 else next(self._names)
            if claim and self.client.is_connected():
                self.visits[attempt] = visit
                self.client.publish(
                    f"streamver/{door}/claim", json.dumps({"speaker": name, "attempt": attempt})
                )
            for start in range(0, len(pcm), size):
                if visit.decisions:
                    break
                payload = Packet(next(seq), RATE, pcm[start : start + size].tobytes()).encode()
                visit.sent_at.append(time.perf_counter())
                self.client.publish(f"streamver/{door}/audio", payload)
                yield
            yield from range(rest_packets + 1)

    def _on_connect(self, client, *_):
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe([(f"streamver/+/{leaf}", 1) for leaf in ("status", "score", "decision")])

    def _on_message(self, client, data, message):
        now, (_, door, leaf), body = (
            time.perf_counter(),
            message.topic.split("/"),
            json.loads(message.payload),
        )
        if leaf == "status":
            self.states[door] = body["state"]
        elif leaf == "score":
            self.visits[body["attempt"]].n_scores += 1
        else:
            self.visits[body["attempt"]].decisions.append((now, body))


@contextmanager
def crowd(bench, n_doors):
    store = bench.verifier.store.root
    for heard in store.glob("heard/*"):  # or this run's owners would be replays of the last one's
        heard.unlink()
    site = Site(bench.scratch, store, Mosquitto(bench.scratch).start())
    own = Crowd(bench, site, n_doors)
    try:
        yield own
    finally:
        own.client.disconnect()
        own.client.loop_stop()
        site.close()

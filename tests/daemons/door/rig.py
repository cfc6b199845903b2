"""A door with no broker, whose time, lag and second stage are under the test's control."""

import json
import time
from concurrent.futures import Future
from itertools import count

from msgspec.structs import replace
from streamver.daemons.chronicle import Chronicle
from streamver.daemons.door.guards import Guards
from streamver.daemons.door.packets import Packet
from streamver.daemons.door.rules import Door, Memory
from streamver.daemons.watcher import StoreWatcher

from streamver import Verifier
from streamver.dsp.pcm import as_pcm
from streamver.settings import DoorSettings

from ...voices import RATE


class Outlet:
    def __init__(self):
        self.decisions, self.outcomes, self.prompts, self.speaking, self.rescorings = (
            [],
            [],
            [],
            [],
            [],
        )
        self.now, self.is_lagging, self.is_open = 0.0, False, True

    def score(self, door, score):
        assert score.attempt not in [attempt for attempt, _ in self.decisions]

    def prompt(self, door, prompt):
        self.prompts.append(prompt)

    def speak(self, device, words, spoken):
        self.speaking.append(spoken)
        return self.speaking.clear

    def decide(self, door, outcome):
        self.decisions.append(outcome[:2])
        self.outcomes.append(outcome)
        return self.is_open

    def clock(self):
        return self.now, self.is_lagging

    def want(self, key):
        pass

    def rescore(self, rescoring, reply):
        self.rescorings.append((future := Future(), rescoring, reply))
        return future

    def finish_rescoring(self):
        future, rescoring, reply = self.rescorings.pop(0)
        if not future.cancelled():
            reply(rescoring.evidence(), self.now)


class Building:
    """The doors `front` and `back`, as a daemon would hold them."""

    def __init__(self, verifier, **rules):
        doors = {"front": DoorSettings(**rules), "back": DoorSettings()}
        self.verifier = Verifier(
            settings=replace(verifier.settings, doors=doors), engine=verifier.engine
        )
        self._seq = count()
        self.outlet, self.memories = Outlet(), {name: Memory() for name in doors}
        self.restart()

    def restart(self):
        """As after a power cut: only what has been saved is left."""
        self.guards = Guards(self.verifier.store)
        self.guards.load(self.memories, self.outlet.now)
        self.watcher = StoreWatcher(
            self.verifier, self.guards, Chronicle(self.verifier.store, 1), None
        )
        self.reconnect()

    def reconnect(self):
        self.front, self.back = (
            Door(name, self.verifier, self.guards, self.outlet, memory)
            for name, memory in self.memories.items()
        )
        self.catch_up()

    def save(self):
        for door in (self.front, self.back):
            door.tick(self.outlet.now)
        assert self.guards.save(self.guards.take_changes(self.outlet.now))

    def attempt(self, pcm, name="ana", door="front", rate=RATE, wait=10):
        """One whole attempt, `wait` seconds after the last. `pcm` may take the words."""
        own, outlet = getattr(self, door), self.outlet
        outlet.now, n_before = outlet.now + wait, len(outlet.decisions)
        own.claim(json.dumps({"speaker": name} if name else {}).encode(), outlet.now)
        if len(outlet.decisions) == n_before:
            pcm = as_pcm(pcm(outlet.prompts[-1].words) if callable(pcm) else pcm)
            own.audio(Packet(next(self._seq), rate, pcm.tobytes(), end=True), outlet.now)
        while outlet.rescorings:
            outlet.finish_rescoring()
        return outlet.decisions[-1][1].reason

    def catch_up(self):
        while self.verifier.store.version() != self.verifier.store.version():
            time.sleep(0.01)  # until the folder's time can be trusted
        self.watcher.catch_up()
        for door in (self.front, self.back):
            door.view = self.watcher.views[door.name]


def door_of(verifier, **rules):
    building = Building(verifier, **rules)
    return building.front, building.outlet


def speak(door, pcm, start=0.0, **tags):
    for at in range(0, len(pcm), 320):
        door.audio(Packet(at, RATE, pcm[at : at + 320].tobytes(), **tags), start + at / RATE)


def reasons(outlet):
    return [update.reason for _, update in outlet.decisions]

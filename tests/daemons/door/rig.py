"""A door with no broker, whose time, lag and second stage are under the test's control."""

from concurrent.futures import Future

from msgspec.structs import replace
from streamver.daemons.door.packets import Packet
from streamver.daemons.door.replay import ReplayGuard
from streamver.daemons.door.rules import Door, Memory
from streamver.daemons.watcher import StoreWatcher

from streamver import Verifier
from streamver.settings import DoorSettings

from ...voices import RATE


class Outlet:
    def __init__(self):
        self.decisions, self.rescorings = [], []
        self.now, self.is_lagging, self.is_open = 0.0, False, True

    def score(self, door, score):
        assert score.attempt not in [attempt for attempt, _ in self.decisions]

    def decide(self, door, attempt, update):
        self.decisions.append((attempt, update))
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
        self.outlet, self.memories = Outlet(), {name: Memory() for name in doors}
        self.watcher = StoreWatcher(self.verifier, ReplayGuard(self.verifier.store), None)
        self.reconnect()

    def reconnect(self):
        self.front, self.back = (
            Door(name, self.verifier, self.watcher.guard, self.outlet, memory)
            for name, memory in self.memories.items()
        )
        self.catch_up()

    def catch_up(self):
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

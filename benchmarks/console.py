"""How long the console's pages and the history command take, with few people and with many."""

import re
from itertools import product

from streamver.daemons.web.access import set_password
from streamver.daemons.web.app import create_app
from streamver.daemons.web.site import Site

from streamver.settings import DoorSettings, Settings
from streamver.speakers.store import key_of
from tests.daemons.web.rig import PASSWORD, crowd
from tests.voices import cli

from .common import wall_seconds

SIZES = (100, 100_000), (1_000, 1_000_000)
PAGES = ["/", "/people", "/people?page=4", "/people?q=son+9", "/people/new", "/history/5000"]
PAGES += [f"/people/{key_of('Person 7')}", "/history?day=2001-01-01"]
PAGES += [
    f"/history?name={name}&door={door}&what={what}"
    for name, door, what in product(
        ["", "Person+7"], ["", "front", "none"], ["", "refused", "replay"]
    )
]


def run(bench):
    for n_people, n_attempts in SIZES:
        store = crowd(bench.scratch / "crowd", n_people, n_attempts)
        set_password(store, PASSWORD)
        settings = Settings(
            store=store.root, doors={"front": DoorSettings(), "back": DoorSettings()}
        )
        (site := Site(lambda own=settings: own)).records()
        client = create_app(site).test_client()
        token = re.search(r'csrf_token" value="(.+?)"', client.get("/sign-in").text)[1]
        client.post("/sign-in", data={"csrf_token": token, "password": PASSWORD})
        times = {page: wall_seconds(lambda c=client, p=page: c.get(p)) for page in PAGES}
        assert all(response.status_code == 200 for _, response in times.values())
        slowest, size = max(times, key=lambda page: times[page][0]), f"{n_people}, {n_attempts}"
        bench.show(f"{size}: slowest page, {slowest}", f"{1000 * times[slowest][0]:.0f} ms")
        bench.show(f"{size}: the file", f"{store.history.path.stat().st_size / 1e6:.0f} MB")
        for words in (
            ["history"],
            ["speakers"],
            ["speakers", "cards", "Person 7", "x"],
            ["speakers", "remove", "Person 7"],
        ):
            seconds, done = wall_seconds(lambda w=words, s=store: cli(*w, "--store", s.root))
            assert not done.returncode
            bench.show(f"{size}: streamver {' '.join(words[:2])}", f"{seconds:.2f} s")

"""A running daemon, while its store and its settings change under it."""

import asyncio
import shutil
import signal
import subprocess
import time
from collections import Counter

import numpy as np
import psutil

from streamver import Verifier
from streamver.speakers.store import Record, Store, key_of

from ..voices import COLLEAGUE, OWNER, RATE, STRANGER, visit, voice
from .rig import require, until
from .test_attempts import ACCEPT, REJECT, REPLAY


def entry(site, name):
    return site.store / "speakers" / f"{key_of(name)}.zip"


def problems(panel):
    return " ".join(panel.of("status")[-1]["problems"])


async def reload(site):
    """Return once the new settings are in force."""
    before = site.verifier.output.count("reloaded")
    site.verifier.send(signal.SIGHUP)
    await until(lambda: site.verifier.output.count("reloaded") > before, 120)


async def test_stray_and_damaged_files_are_reported_until_they_are_mended(site):
    whole = entry(site, "ben").read_bytes()
    entry(site, "ben").write_bytes(whole[:-60])
    shutil.copy(entry(site, "ana"), stray := entry(site, "ana").with_stem(f"{key_of('ana')} (1)"))
    async with site.open() as panel:
        assert (stray.name in problems(panel), key_of("ben") in problems(panel)) == (True, True)
        assert await panel.attempt(visit(COLLEAGUE), "ben") == ("undecided", "fault")
        assert await panel.attempt(voice(OWNER)[: 5 * RATE], None) == REPLAY
        assert await panel.attempt(visit(OWNER), None) == ACCEPT
        assert panel.of("decision")[-1]["speaker"] == "ana"
        stray.unlink()
        await until(lambda: stray.name not in problems(panel))
        entry(site, "ben").write_bytes(whole)  # in place, so the folder does not change
        await until(lambda: not problems(panel))
        assert await panel.attempt(visit(COLLEAGUE), None) == ACCEPT


async def test_the_documented_copy_carries_removals(site):
    other = shutil.copytree(site.store, site.folder / "other")
    Store(other).remove("ana")
    async with site.open() as panel:
        assert await panel.attempt(visit(OWNER)) == ACCEPT
        await until(lambda: Store(site.store).files("heard"))
        copy = [require("rsync"), "-a", "--delete", f"{other}/speakers/", f"{site.store}/speakers/"]
        subprocess.run(copy, check=True)
        assert await panel.attempt(visit(OWNER, 1), None) == REJECT
        await until(lambda: not list(site.store.rglob(f"{key_of('ana')}*")))


async def test_doors_answer_while_speakers_are_copied_in_and_a_writer_holds_the_lock(site):
    store, other = Store(site.store), Store(site.folder / "other")
    Verifier(other.root).enrol("cy", voice(STRANGER), RATE)
    with other.open(key_of("cy")) as cy:
        wavs = list(cy.wavs)
    async with site.open() as panel:
        with store.locked():
            for n in range(20):
                store.write(Record.new(f"cy {n}", [None], 20), wavs)
            assert await panel.attempt(visit(OWNER)) == ACCEPT
            await until(lambda: "would forget" in problems(panel))
            for _ in range(30):  # each is answered, with `lag` until that speaker is loaded
                if (outcome := await panel.attempt(visit(STRANGER), "cy 19")) != (
                    "undecided",
                    "lag",
                ):
                    break
            assert outcome == ACCEPT
        await until(
            lambda: not problems(panel) and len(list(site.store.glob("heard/*.accepted"))) == 2
        )
        assert {status["state"] for status in panel.of("status")} == {"starting", "ready"}


async def test_a_reload_leaves_an_unchanged_door_running_and_clears_one_that_left(site):
    doors = "[daemon]\nhome_assistant = true\n[doors.front]\n"
    async with site.open(doors + "[doors.back]\n[doors.side]") as panel:
        attempt = await panel.claim()
        await panel.speak(visit(OWNER)[:8000])
        site.config(doors + "[doors.side]\n[doors.yard]")
        await reload(site)
        await panel.state(door="yard")
        await panel.speak(visit(OWNER)[8000:])
        assert await panel.outcome(attempt) == ACCEPT
        assert await panel.attempt(visit(OWNER, 1), door="yard") == ACCEPT
        assert {status["state"] for status in panel.of("status")} == {"starting", "ready"}
        site.verifier.stop()
    async with site.open(doors) as panel:  # two more left while the daemon was down
        await until(lambda: panel.of("status", "side")[-1:] == [""])
        await panel.settle()
    async with site.panel() as newcomer:
        await newcomer.settle()
        standing = [name for name in newcomer.retained if "_daemon" not in name]
        assert all("front" in name or b"front".hex() in name for name in standing)
        assert len(standing) > 1


async def test_no_settings_file_ends_the_daemon(site):
    async with site.open() as panel:
        for n, text in enumerate(["x = " + "[" * 2000 + "]" * 2000, "x = " + "9" * 5000], 1):
            site.config(text)
            site.verifier.send(signal.SIGHUP)
            await until(lambda n=n: site.verifier.output.count("old settings stay") == n)
        assert await panel.attempt(visit(OWNER)) == ACCEPT


async def test_a_hundred_reloads_leave_memory_flat(site):
    async with site.open() as panel:
        process, resident = psutil.Process(site.verifier.popen.pid), []
        for n in range(100):
            site.config(f"[decision]\nmax_seconds = {5 + n // 2 % 2}\n[doors.front]\n[doors.d{n}]")
            await reload(site)
            resident.append(process.memory_info().rss / 1e6)
        # Every other reload brings a new engine of 22 MB, and for a moment there are two.
        assert max(resident) < resident[0] + 3 * 22
        await panel.state()
        assert await panel.attempt(visit(OWNER)) == ACCEPT


async def test_random_stalls_reloads_and_store_changes_with_a_second_stage(site, campplus):
    rng, sound = np.random.default_rng(0), entry(site, "ana").read_bytes()
    confirm, spoken = f'[confirm]\nmodel = "{campplus}"\n[doors.front]\n', {}
    async with site.open() as panel:
        site.config(confirm)
        await reload(site)
        for n, fault in enumerate(rng.permutation(["", "stall", "reload", "remove", "damage"] * 2)):
            await panel.state()
            who, name = [(OWNER, "ana"), (COLLEAGUE, "ben")][n % 2]
            attempt, speech = await panel.claim(name if n % 3 else None), visit(who, n // 2)
            spoken[attempt] = name, fault
            await panel.speak(speech[:8000])
            await panel.settle()
            if fault == "reload":
                site.config(f"{confirm}[doors.d{n}]")
                site.verifier.send(signal.SIGHUP)
            elif fault in ("remove", "damage"):
                entry(site, "ana").write_bytes(sound[:999])
                if fault == "remove":
                    entry(site, "ana").unlink()
            await panel.speak(speech[8000:], size=1 << 20, end=True)
            if fault == "stall":
                await asyncio.sleep(0.03)  # the second stage is at work
                site.verifier.send(signal.SIGSTOP)
                stopped = time.time()
                await asyncio.sleep(2)
                site.verifier.send(signal.SIGCONT)
            decision = await panel.decision(attempt)
            accepted = decision["decision"] == "accept"
            assert not accepted or decision["speaker"] == name
            if fault == "stall":
                assert not accepted or decision["time"] <= stopped + 0.1
                await until(lambda: panel.of("status")[-1]["state"] == "ready")
            elif fault in ("remove", "damage") and name == "ana":
                assert not accepted
            else:
                assert accepted
            if fault in ("remove", "damage"):
                entry(site, "ana").write_bytes(sound)
            await asyncio.sleep(1)
        assert Counter(decision["attempt"] for decision in panel.of("decision")) == Counter(
            list(spoken)
        )

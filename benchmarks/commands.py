"""The command line, as whole processes."""

import subprocess
import time
from contextlib import suppress

import psutil

from tests.voices import program


def measure(*words, rounds=1):
    """The best wall time, and the most memory seen in the main process."""
    spent, resident = [], 0
    for _ in range(rounds):
        started = time.perf_counter()
        process = psutil.Popen([program("streamver"), *map(str, words)], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                resident = max(resident, process.memory_info().rss)
            time.sleep(0.005)
        spent.append(time.perf_counter() - started)
        assert process.returncode in (0, 1, 3), words
    return f"{min(spent):.2f} s, {resident / 1e6:.0f} MB"


def run(bench):
    store = "--store", bench.verifier.store.root
    name, (file, *_) = next(iter(bench.trials.enrolments.items()))
    bench.show("--help", measure("--help", rounds=3))
    bench.show("speakers", measure("speakers", *store, rounds=3))
    bench.show("enrol, 30 s", measure("enrol", name, file, "--replace", *store, rounds=3))
    bench.show("verify, 30 s", measure("verify", name, file, *store, rounds=3))
    bench.show(
        f"evaluate, {len(bench.trials.trials)} trials", measure("evaluate", bench.trials_folder)
    )

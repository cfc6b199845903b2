"""A daemon with many speakers: start-up, and doors' delays during an enrolment and a reload."""

import signal
import threading
import time

import numpy as np

from streamver.io.audio import RATE, as_wav, read_file
from streamver.speakers.store import Record, key_of

from .daemon import latency
from .load import crowd


def fill(verifier, n_speakers):
    """Add copies of one cached profile. Their recordings are short, since nothing reads them."""
    member = next(iter(verifier.profiles.snapshot().speakers.values()))
    wav = as_wav(np.zeros(RATE, np.int16))
    with verifier.store.locked():
        for n in range(len(verifier.speakers()), n_speakers):
            record = Record.new(f"copy {n}", [None], 1)
            verifier.profiles.save(key_of(record.name), record, member.profile, member.acoustics)
            verifier.store.write(record, [wav])


def run(bench):
    speech = read_file(next(iter(bench.trials.enrolments.values()))[0])
    for n_speakers in (1_000, 10_000):
        fill(bench.verifier, n_speakers)
        with crowd(bench, 5) as own:
            bench.show(f"Ready with {n_speakers} speakers", f"{own.start_daemon():.1f} s")

            def disturb(own=own):
                time.sleep(2)
                bench.verifier.enrol("new", speech, RATE, replace=True)
                time.sleep(6)
                doors = "".join(f"[doors.{door}]\n" for door in own.doors)
                own.site.config(f"[decision]\nfalse_accept_rate = 0.005\n{doors}")
                own.daemon.send(signal.SIGHUP)

            threading.Thread(target=disturb).start()
            own.speak(25, 20)
            resident = own.process.memory_info().rss / 1e6
            assert "reloaded" in own.daemon.output
            bench.show(
                "5 doors, with an enrolment and a reload", f"{latency(own, 20)}; {resident:.0f} MB"
            )

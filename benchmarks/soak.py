"""Twenty minutes of 50 doors with every guard on, and a broker restart every two."""

import time
from collections import Counter

from .load import crowd

ROUNDS, ROUND_SECONDS = 10, 120
_ATTEMPT_SECONDS, _RECONNECT_SECONDS = 14.5, 2


def run(bench):
    with crowd(bench, 50, settings=bench.installed, n_challenged=25) as own:
        own.start_daemon()
        outages, resident = [], []
        for turn in range(ROUNDS):
            own.speak(ROUND_SECONDS, 100, rest_packets=20)
            resident.append(round(own.process.memory_info().rss / 1e6))
            outages.append(time.perf_counter())
            if turn < ROUNDS - 1:
                own.site.broker.stop()
                own.site.broker.start()
        undisturbed = [
            visit
            for visit in own.visits.values()
            if not any(
                -_ATTEMPT_SECONDS < visit.claimed_at - at < _RECONNECT_SECONDS for at in outages
            )
        ]
        bench.show("Resident MB, every two minutes", resident)
        for name, visits in (("with the broker up", undisturbed), ("in all", own.visits.values())):
            counts = Counter(len(visit.decisions) for visit in visits)
            bench.show(f"Attempts {name}, by their number of decisions", dict(counts))
        bench.show("Reasons", dict(own.reasons()))

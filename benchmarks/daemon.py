"""The daemon: start-up, memory, latency and how many doors one core serves."""

import numpy as np

from .load import crowd


def latency(own, packet_ms):
    """From publishing the packet that completed the deciding look to hearing the decision."""
    delays = [
        at - visit.sent_at[visit.n_scores * 100 // packet_ms - 1]
        for visit in own.visits.values()
        for at, message in visit.decisions
        if message["decision"] != "undecided" and visit.n_scores
    ]
    median, p99 = 1000 * np.quantile(delays, [0.5, 0.99])
    late = own.reasons()["lag"]
    return f"median {median:.1f} ms, p99 {p99:.1f} ms of {len(delays)}; {late} lost to lag"


def run(bench):
    with crowd(bench, 1) as own:
        cache = {"NUMBA_CACHE_DIR": str(bench.scratch / "kernels")}
        cold = own.start_daemon(**cache)
        compiling = own.process.memory_info().rss / 1e6
        own.daemon.stop()
        warm = own.start_daemon(**cache)
        bench.show("Ready, with a warm kernel cache; without", f"{warm:.2f} s; {cold:.1f} s")
        own.speak(40, 20)
        resident = own.process.memory_info().rss / 1e6
        bench.show(
            "Resident with one door; after compiling", f"{resident:.0f} MB; {compiling:.0f} MB"
        )
        bench.show("1 door, 20 ms packets", latency(own, 20))
    for n_doors, packet_ms in ((50, 20), (80, 20), (250, 100)):
        with crowd(bench, n_doors) as own:
            own.start_daemon()
            share = own.speak(10, packet_ms)
            bench.show(
                f"{n_doors} doors, {packet_ms} ms packets",
                f"{share:.0%} of a core; {latency(own, packet_ms)}",
            )
    with crowd(bench, 80) as own:
        own.start_daemon()
        share = own.speak(5, 20, claim=False)
        bench.show(
            "80 doors with no attempt, 20 ms packets",
            f"{share:.0%} of a core; {share / 4e-3:.0f} us per packet",
        )

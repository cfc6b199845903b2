"""The daemon: start-up, memory, latency and how many doors one core serves."""

import signal

import numpy as np

from .load import crowd

# Doors, milliseconds a packet, and seconds. The first has full replay memories.
LOADS = (25, 20, 70), (150, 20, 10), (200, 20, 10), (300, 100, 10), (500, 100, 10)


def latency(own, packet_ms):
    """From publishing the packet that completed the deciding look to hearing the decision."""
    delays = [
        at - visit.sent_at[: visit.n_scores * 100 // packet_ms][-1]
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
        for start in "without a kernel cache", "with one":
            seconds = own.start_daemon(**cache)
            own.speak(5, 20)
            resident = own.process.memory_info().rss / 1e6
            bench.show(f"One door, {start}", f"ready in {seconds:.1f} s; {resident:.0f} MB")
            own.daemon.stop(signal.SIGTERM)
    for n_doors, packet_ms, seconds in LOADS:
        with crowd(bench, n_doors, is_full=n_doors == LOADS[0][0]) as own:
            own.start_daemon()
            own.speak(2, packet_ms)
            share = own.speak(seconds, packet_ms)
            name = f"{n_doors} doors, {packet_ms} ms packets"
            bench.show(name, f"{share:.0%} of a core; {latency(own, packet_ms)}")
    with crowd(bench, 200) as own:
        own.start_daemon()
        own.speak(2, 20, claim=False)
        share = own.speak(4, 20, claim=False)
        bench.show("200 doors with no attempt", f"{share / 1e-2:.0f} us per packet")
    assert bench.answerers
    with crowd(bench, 30, is_full=True, settings=bench.installed, n_challenged=30) as own:
        own.start_daemon()
        share, resident = own.speak(100, 20), own.process.memory_info().rss / 1e6
        bench.show("30 doors as installed", f"{share:.0%}, {resident:.0f} MB; {latency(own, 20)}")
        bench.show("Their reasons", dict(own.reasons()))

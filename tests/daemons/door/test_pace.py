import numpy as np
import pytest
from streamver.daemons.door.pace import Pace
from streamver.daemons.door.packets import Packet

PACKET = Packet(None, 16_000, bytes(640))


def heard(times, pace=None, n_lost=0):
    pace = pace or Pace()
    for now in times:
        pace.hear(PACKET, n_lost, now)
    return pace


def arrivals(true_rate, start=0):
    times = np.arange(start, start + 5, 320 / true_rate)
    return np.sort(times + np.random.default_rng(0).uniform(0, 0.03, len(times)))


@pytest.mark.parametrize("true_rate", [8_000, 11_025, 22_050, 24_000, 32_000, 48_000])
def test_a_wrong_rate_is_named_until_it_is_mended(true_rate):
    pace = heard(arrivals(true_rate))
    assert f"about {round(true_rate, -3)} samples" in pace.fault
    assert heard(arrivals(16_000, 60), pace).fault == ""


def test_bursts_pauses_and_lost_packets_are_no_wrong_rate():
    bursts = np.repeat(np.arange(0, 30, 0.6), 300)
    remarks = np.concatenate([arrivals(16_000, start)[:100] for start in range(0, 30, 4)])
    assert (
        heard(bursts).fault == heard(remarks).fault == heard(arrivals(8_000), n_lost=1).fault == ""
    )


def test_bursts_at_regular_times_are_no_wrong_rate():
    assert heard(np.repeat(np.arange(0, 30, 1.5), 250)).fault == ""

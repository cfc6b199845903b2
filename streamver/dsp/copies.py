"""Finding a query's speech among stored fingerprint frames, by seed and extend.

A stored frame that shares 16 neighbouring bits with a query frame is a seed. It fixes an alignment
of the two, which is kept if their neighbours in time agree too. A copy is a chain of stretches of
such alignments with enough agreement in all: one long stretch through a loudspeaker, or many short
ones in a splice.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from .arrays import Floats, Ints
from .fingerprint import SPEEDS, Query
from .kernel import kernel

_N_KEYS = 8  # in a frame
_LEAST_TRUSTED = 6  # of a key's 16 bits
_MAX_WILD = 4  # of its other bits, which are tried both ways
_MAX_ENTRIES = 16_000  # in the index; the time for a search grows with them
_DROP = 10  # below its best score, at which an extension ends
_LEAST_EXTENDED = 30
_N_SAMPLED = 96  # stored frames, by which a query frame is weighed

_CHANCE = 0.14  # the agreement, from -1 to 1, that counts for nothing
_BEHIND = 0.7  # this share of the untrusted bits' agreement does too: a noise may come again
_STRETCH_COST = 50.0
_LEAST_SCORE, _LEAST_SHARE = 15.0, 0.08  # a copy has this score, and this share of the weight more
_QUIET_TOO = 2.0  # times as much, counting quiet frames: a loud sound must not hide a copy


def copy_score(query: Query, stored: Ints) -> float:
    """At 1 or more, the query is a copy of what is `stored`, (n_frames, 2) words."""
    bits, masks, is_loud = query
    heads, entries = _index(bits, masks, len(SPEEDS) // 2)
    alignments = _alignments(bits, masks, stored, _seeds(stored, heads), entries)
    sample, speeds = stored[:: len(stored) // _N_SAMPLED + 1].copy(), np.unique(alignments[:, 0])
    weights = _weights(bits, masks, sample, speeds)

    def score(own: Floats) -> float:
        weight = own.sum() / len(speeds) / 2  # an alignment meets every other frame
        chain = _best_chain(bits, masks, own, stored, alignments)
        return float(chain / (_LEAST_SCORE + _LEAST_SHARE * weight))

    return max(score(weights * is_loud), score(weights) / _QUIET_TOO)


@intrinsic  # type: ignore[untyped-decorator]
def _count_ones(_: Any, word: Any) -> Any:
    """The processor's own instruction, which numba does not offer."""
    return word(word), lambda _, builder, __, words: builder.ctpop(words[0])


@kernel
def _compare(bits: Ints, masks: Ints, speed: int, t: int, stored: Ints, at: int) -> tuple[int, int]:
    """The number of trusted bits, and their lead: how many more of them agree than differ."""
    n_bits = n_differing = np.int64(0)
    for half in range(2):
        mask = masks[speed, t, half]
        n_bits += np.int64(_count_ones(mask))
        n_differing += np.int64(_count_ones((bits[speed, t, half] ^ stored[at, half]) & mask))
    return int(n_bits), int(n_bits - 2 * n_differing)


@kernel
def _index(bits: Ints, masks: Ints, usual: int) -> tuple[Ints, Ints]:
    """The query's most trusted keys, as linked lists: heads, and entries of (next, speed, t)."""
    keys, trusted = bits.view(np.uint16), masks.view(np.uint16)
    heads = np.zeros((_N_KEYS, 1 << 16), np.uint16)
    entries, n_entries = np.empty((_MAX_ENTRIES, 3), np.uint16), 1
    counts = np.array([_count_ones(own) for own in trusted.ravel()])
    ranks = np.where(counts < _LEAST_TRUSTED, 0, counts).reshape(len(bits), -1)
    ranks[usual] += (
        ranks[usual] // 2
    )  # the weakest copies, through a loudspeaker, have the usual speed
    for rank in range(24, 0, -1):
        for place in np.flatnonzero(ranks == rank):
            if n_entries == _MAX_ENTRIES:
                return heads, entries
            (speed, t), n = divmod(place // _N_KEYS, bits.shape[1]), place % _N_KEYS
            wild, turned = 0xFFFF - int(trusted[speed, t, n]), 0
            for _ in range(16 - counts[place] - _MAX_WILD):
                wild &= wild - 1
            for _ in range(min(1 << _count_ones(wild), _MAX_ENTRIES - n_entries)):
                key, turned = keys[speed, t, n] ^ turned, (turned - wild) & wild  # the next subset
                entry = entries[n_entries]
                entry[0], entry[1], entry[2] = heads[n, key], speed, t
                heads[n, key], n_entries = n_entries, n_entries + 1
    return heads, entries


@kernel
def _seeds(stored: Ints, heads: Ints) -> Ints:
    """The (at, entry) of each stored key that the query has. No branch can be mispredicted."""
    keys, n_seeds = stored.view(np.uint16), 0
    seeds = np.empty((keys.size + 1, 2), np.uint32)
    for n in range(_N_KEYS):  # so that one key's heads stay in cache
        own = heads[n]
        for at in range(len(keys)):
            seeds[n_seeds, 0], seeds[n_seeds, 1] = at, own[keys[at, n]]
            n_seeds += own[keys[at, n]] > 0
    return seeds[:n_seeds]


@kernel
def _alignments(bits: Ints, masks: Ints, stored: Ints, seeds: Ints, entries: Ints) -> Ints:
    """The (speed, 2 at - t) of each seed that extends well, by a gain of lead - n_bits / 4 - 1."""
    found = {(0, 0)}  # a harmless one, which gives the set its type
    for n in range(len(seeds)):
        seed_at, entry = int(np.int64(seeds[n, 0])), seeds[n, 1]
        while entry:
            speed, shift = int(np.int64(entries[entry, 1])), 2 * seed_at - entries[entry, 2]
            entry, best = entries[entry, 0], 0
            for way in (-1, 1):
                at, total = seed_at + (way > 0), best
                while best - _DROP < total < _LEAST_EXTENDED and 0 <= at < len(stored):
                    if not 0 <= 2 * at - shift < bits.shape[1]:
                        break
                    n_bits, lead = _compare(bits, masks, speed, 2 * at - shift, stored, at)
                    at, total = at + way, total + lead - (n_bits >> 2) - 1
                    best = max(best, total)
            if best >= _LEAST_EXTENDED:
                found.add((speed, shift))
    return np.array(list(found))


@kernel
def _weights(bits: Ints, masks: Ints, sample: Ints, speeds: Ints) -> Floats:
    """1 / the variance of each frame's agreement with a `sample`: what its match is worth."""
    weights = np.zeros(bits.shape[:2])
    for n, t in np.ndindex(len(speeds), bits.shape[1]):
        speed, n_bits, squares = int(speeds[n]), 0, 0
        for at in range(len(sample) if masks[speed, t, 0] | masks[speed, t, 1] else 0):
            n_bits, lead = _compare(bits, masks, speed, t, sample, at)
            squares += lead * lead
        weights[speed, t] = n_bits**2 * len(sample) / max(squares, n_bits * len(sample), 1)
    return weights


@kernel
def _best_chain(bits: Ints, masks: Ints, weights: Floats, stored: Ints, alignments: Ints) -> float:
    """At each speed: along[a] = max(along[a], best - cost) + weight (agreement - chance)."""
    best, along = np.zeros(len(bits)), np.full(len(alignments), -np.inf)
    untrusted, behind = ~masks, np.zeros(len(alignments))
    for t in range(bits.shape[1]):
        starting = best - _STRETCH_COST
        for n in range(len(alignments)):
            speed, (at, is_between) = alignments[n, 0], divmod(alignments[n, 1] + t, 2)
            if is_between or not 0 <= at < len(stored):
                continue
            n_bits, lead = _compare(bits, untrusted, speed, t, stored, at)
            behind[n] += (lead - n_bits * behind[n]) / 256  # a running mean over 256 bits
            if weights[speed, t]:
                n_bits, lead = _compare(bits, masks, speed, t, stored, at)
                gain = weights[speed, t] * (lead / n_bits - max(_CHANCE, _BEHIND * behind[n]))
                along[n] = max(along[n], starting[speed]) + gain
                best[speed] = max(best[speed], along[n])
    return float(best.max())

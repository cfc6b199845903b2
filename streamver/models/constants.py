"""The numbers between the features and the decision that are chosen rather than trained.

A calibration holds only for the values that it was measured with. So `train` and `calibrate-model`
store them in their files, and the engine reads them from there: the defaults here reach new files
only.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

Weights = dict[str, float]  # by term: a measure's name, or several joined by "*"
Range = tuple[float, float]
Positive = Annotated[float, Meta(gt=0)]
Milliseconds = Annotated[int, Meta(ge=100, multiple_of=20)]


class Constants(msgspec.Struct, frozen=True):
    """The first stage's."""

    # Stands in for the evidence while there is no calibration
    fused_score: Weights = msgspec.field(default_factory=lambda: {"cosine": 1, "tree_score": 0.1})

    # The measures
    min_frames: Annotated[int, Meta(ge=1)] = 20  # fewer give scores that mean nothing
    score_limit: Positive = 3.0  # a shared door can raise the tree's score without limit
    score_cap: Positive = 10.0
    narrow_below_hz: int = 12_000  # an attempt at a lower rate meets the narrow-band traits
    rare_weight: Positive = 5e-4  # keeps rare leaves from ruling the occupancy
    segment_frames: Annotated[int, Meta(ge=20)] = 200  # between which consistency is measured
    consistency_range: Range = (0.2, 0.8)  # a low value lowers the bar, so it is held to this
    treble_range: Range = (-2.2, -1.3)  # the top bands' log power, from narrow band to wide

    # The sequential test
    peer_slack: float = 0.5  # the lesser of two noisy tests would otherwise be stricter than either
    step_ms: Milliseconds = 100
    reject_below: float = -3.0
    rise_seconds: Range = (1.0, 4.0)  # of speech, over which the bound for a reject rises

    # What an enrolment must be like
    speed_range: Range = (0.87, 1.32)  # as its spectrum suggests
    max_separation: float = 0.28  # between two groups of its segments
    same_person_cosine: float = 0.3  # across recordings, in which one voice may sound different


class StageConstants(msgspec.Struct, frozen=True):
    """The second stage's."""

    enrolment_pieces: Annotated[int, Meta(ge=1)] = 6
    consistency_range: Range = (0.5, 0.9)

    # The schedule
    least_speech_seconds: Positive = 0.8  # for any rescoring
    first_speech_seconds: Positive = (
        1.2  # this or `first_ms`, whichever is sooner, brings the first
    )
    first_ms: Milliseconds = 2_000
    period_ms: Milliseconds = 3_000  # the others come at its multiples, and at the end
    lead_ms: Milliseconds = 300  # the speech gate opens late
    settled_ms: Milliseconds = 2_000  # a longer span embeds well enough not to be heard again
    shortest_ms: Milliseconds = 1_000

    # The bounds for a reject. The first stage must be surer than usual, since the second could
    # overrule it. The second need not be as sure: rescoring again would seldom differ enough.
    dismiss_below: float = -5.0
    give_up_below: float = -1.5

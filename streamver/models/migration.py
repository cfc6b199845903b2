"""Released formats, read as today's: model file 1 and second-stage calibration 2.

Those left their constants and most of their weights to the code. The values that it had are written
out here, and must never change.
"""

import msgspec

from ..io.archive import Arrays, Json, digest
from .calibration import STAGE_VERSION
from .constants import Weights

FORMER_BUNDLED = "61905d53b7de086af7a9a2b9"  # the fingerprint of the model that came with 0.2.0

_CONSTANTS = {
    "min_frames": 20,
    "score_limit": 3.0,
    "score_cap": 10.0,
    "narrow_below_hz": 0,
    "rare_weight": 5e-4,
    "segment_frames": 200,
    "consistency_range": [0.33, 0.7],
    "treble_range": [-2.2, -1.3],
    "peer_slack": 0.0,
    "step_ms": 100,
    "reject_below": -3.0,
    "rise_seconds": [1.0, 4.0],
    "speed_range": [0.0, 100.0],
    "max_separation": 0.24,
    "same_person_cosine": 0.42,
}
_STAGE_CONSTANTS = {
    "enrolment_pieces": 6,
    "consistency_range": [0.0, 1.0],
    "least_speech_seconds": 0.8,
    "first_speech_seconds": 1.2,
    "first_ms": 2_000,
    "period_ms": 3_000,
    "lead_ms": 300,
    "settled_ms": 2_000,
    "shortest_ms": 1_000,
    "dismiss_below": -5.0,
    "give_up_below": -1.5,
}
_QUALITY = {"consistency": -0.57, "occupancy": -0.21}
_FUSED = {"cosine": 1, "cosine*narrowness": -0.055, "tree_score": 0.1, "site_score": -0.009}
_FUSED_WITHOUT_VOICEPRINT = {"z_score": 1.0, "site_score": -1.0}


def model_from_format_1(header: Json, arrays: Arrays) -> Json:
    """Return the header with its constants, and its linear calibration as a back end."""
    if calibration := header["calibration"]:
        fused = _constants(arrays)["fused_score"]
        calibration |= {
            name: _linear_fit(calibration[name], fused) for name in ("alone", "with_site")
        }
        calibration["decision"] = {"min_speech_seconds": 0.8, "max_seconds": 6.0}
    return header | {"constants": _constants(arrays)}


def fingerprint(chosen: list[Json], arrays: Arrays) -> str:
    """Hash settings, constants and arrays. A migrated model keeps the hash that it had."""
    *settings, constants = chosen
    is_migrated = constants == _constants(arrays)
    return digest(msgspec.json.encode(settings if is_migrated else chosen), arrays)


def stage_from_format_2(old: Json) -> Json:
    """Return the calibration with its constants, and its five weights spread over named terms."""
    plain, haste, hasty, first_stage, bias = old["fusion"]["weights"]
    cosine = {"embedding": 1, "embedding*narrowness": -0.27}
    cosine |= _times(_QUALITY, old["handicap_share"])
    weights = _times(cosine, plain) | {"haste": haste, "first_stage": first_stage, "bias": bias}
    weights |= {f"{term}*haste": weight for term, weight in _times(cosine, hasty).items()}
    fit = {"weights": weights, "thresholds": old["fusion"]["tail"], "trusted_seconds": 4.0}
    return old | {
        "constants": _STAGE_CONSTANTS,
        "alone": fit,
        "with_site": fit,
        "version": STAGE_VERSION,
    }


def _constants(arrays: Arrays) -> Json:
    fused = _FUSED | _QUALITY if "voiceprint/step/bias" in arrays else _FUSED_WITHOUT_VOICEPRINT
    return _CONSTANTS | {"fused_score": fused}


def _linear_fit(ratio: Json, fused: Weights) -> Json:
    weights = _times(fused, ratio["slope"]) | {"bias": ratio["bias"]}
    return {"weights": weights, "thresholds": ratio["tail"], "allowance": ratio["allowance"]}


def _times(weights: Weights, factor: float) -> Weights:
    return {term: factor * weight for term, weight in weights.items()}

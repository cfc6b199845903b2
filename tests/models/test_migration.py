"""Released files score as they did. The figures are what version 0.2.0 printed.

They also notice any edit to the front end or the search, which no fingerprint covers.
"""

import json

import numpy as np
import pytest

from streamver import ModelError, Settings, Verifier
from streamver.models.background import BUNDLED_WITH_0_2, Background
from streamver.scoring.second_stage import load_calibration
from streamver.settings import ConfirmSettings

from ..voices import COLLEAGUE, OWNER, RATE, ROOT, STRANGER, decide, hiss, visit, voice

CALIBRATION = ROOT / "tests" / "data" / "calibration-2.json"
STRANGERS = (-1.057, -7.843, 1.3), (-1.057, -7.799, 1.3)


def check(verifier, owners):
    """Compare score, evidence and seconds: without a site, then with one."""
    verifier.enrol("ana", voice(OWNER), RATE)
    for expected in zip(owners, STRANGERS, strict=True):
        for who, figures in zip((OWNER, STRANGER), expected, strict=True):
            update = decide(verifier, "ana", visit(who) + hiss(5, 300))
            assert (*update[1:3], update.seconds) == pytest.approx(figures, abs=0.01)
        site = visit(STRANGER, 2, 10), voice(COLLEAGUE), visit(COLLEAGUE, 0, 10)
        verifier.calibrate(site, RATE)


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_in_format_1_scores_as_it_did(tmp_path, saved_again):
    path = BUNDLED_WITH_0_2
    assert np.load(path)["version"] == 1
    if saved_again:
        Background.load(path).save(path := tmp_path / "model.npz")
    check(Verifier(tmp_path / "store", background=path), [(1.697, 1.958, 5), (1.697, 2.333, 5)])


def test_a_second_stage_calibration_in_format_2_scores_as_it_did(tmp_path, campplus):
    settings = Settings(confirm=ConfirmSettings(model=campplus, calibration=CALIBRATION))
    check(Verifier(tmp_path, settings=settings), [(1.536, 8.349, 1.4), (1.536, 8.327, 1.4)])


@pytest.mark.parametrize(("version", "remedy"), [(1, "calibrate-model"), (4, "upgrade streamver")])
def test_a_calibration_in_another_format_is_refused(tmp_path, version, remedy):
    stored = json.loads(CALIBRATION.read_text()) | {"version": version}
    (path := tmp_path / "other.json").write_text(json.dumps(stored))
    with pytest.raises(ModelError, match=remedy):
        load_calibration(path)

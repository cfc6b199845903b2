"""Each command at ten times its usual size, or more, beside the usual."""

import numpy as np
import soundfile

from streamver.io.audio import RATE, read_file

from .commands import measure


def run(bench):
    scratch, store = bench.scratch, ("--store", bench.scratch / "large")
    speech = read_file(next(iter(bench.trials.enrolments.values()))[0])
    for minutes in (12, 120):
        soundfile.write(long := scratch / "long.wav", np.resize(speech, minutes * 60 * RATE), RATE)
        bench.show(f"enrol, {minutes} minutes", measure("enrol", "ana", long, "--replace", *store))
        bench.show(f"verify, {minutes} minutes", measure("verify", "ana", long, *store))

    # Copies under other names, so that no work is shared between them.
    (larger := scratch / "trials" / "test").mkdir(parents=True)
    (larger.parent / "enrol").symlink_to(bench.trials_folder.absolute() / "enrol")
    copies, lines = -(-100_000 // len(bench.trials.trials)), []
    for copy in range(copies):
        for clip, path in bench.trials.clips.items():
            (larger / f"{copy}-{clip}{path.suffix}").symlink_to(path)
        lines += [
            f"{t.speakers[0]} {copy}-{t.clip} {'non' * (not t.is_target)}target\n"
            for t in bench.trials.trials
        ]
    (larger.parent / "trials.txt").write_text("".join(lines))
    bench.show(f"evaluate, {len(lines)} trials", measure("evaluate", larger.parent))

    # The voiceprint's steps and the calibration's doors are fixed numbers, whatever the corpus.
    (config := scratch / "train.toml").write_text(
        "[model]\nvoiceprint_steps = 0\ncalibration_doors = 0"
    )
    for copies in (1, 10):
        (corpus := scratch / f"corpus{copies}").mkdir()
        for speaker in bench.corpus.absolute().iterdir():
            for copy in range(copies):
                (corpus / f"{copy}-{speaker.name}").symlink_to(speaker)
        options = "--config", config, "--out", scratch / "model.npz"
        bench.show(f"train, {copies} times the corpus", measure("train", corpus, *options))

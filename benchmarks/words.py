"""The word check of a challenge, without the voice: what passes it, and what it costs.

It reads dev/ beside CORPUS. Each recording is recognised once, and checked against many prompts.
"""

import numpy as np

from streamver import Settings
from streamver.dsp.levelling import STEP_MS
from streamver.dsp.pcm import as_pcm
from streamver.factory import load_engine
from streamver.io.audio import convert
from streamver.models.recogniser import N_WORDS, PosteriorStream
from streamver.scoring.alignment import WordCheck
from streamver.scoring.answer import FLUSH_STEPS
from tests import answers
from tests.answers import RATE

from .common import cpu_seconds

N_ANSWERS = 20  # per speaker and door
N_PROMPTS = 10  # per recording and kind of wrong answer
DOORS = "clean", "porch", "lobby"


class Check:
    def __init__(self, engine, corpus, door):
        self.recogniser, self.vocabulary = engine.recogniser, engine.recogniser.drawn_from
        self.rng, self._door = np.random.default_rng(0), answers.door(corpus, door)
        self.n_samples = round(engine.max_answer_seconds * RATE)

    def draw(self):
        return [str(word) for word in self.rng.choice(self.vocabulary, N_WORDS, replace=False)]

    def hear(self, samples, rate=RATE):
        pcm = convert(convert(as_pcm(self._door(samples)), RATE, rate), rate)[: self.n_samples]
        step = STEP_MS * RATE // 1000
        flushed = np.pad(pcm, (0, FLUSH_STEPS * step - len(pcm) % step))
        return PosteriorStream(self.recogniser).push(flushed)

    def passes(self, scores, prompt):
        check = WordCheck(self.recogniser.numbers(prompt), scores.shape[1], len(scores))
        check.push(scores)
        check.finish()
        return bool(check.passed)

    def others(self, said):
        while (prompt := self.draw()) == said:
            pass
        return prompt

    def reordered(self, said):
        while (prompt := [str(word) for word in self.rng.permutation(said)]) == said:
            pass
        return prompt

    def one_changed(self, said):
        prompt, unused = list(said), [word for word in self.vocabulary if word not in said]
        prompt[self.rng.integers(len(said))] = str(self.rng.choice(unused))
        return prompt

    def two_swapped(self, said):
        prompt, n = list(said), self.rng.integers(len(said) - 1)
        prompt[n : n + 2] = said[n + 1], said[n]
        return prompt


def answered(check, speaker):
    """(what was tried, whether it passed), for one speaker."""
    rng = check.rng
    for _ in range(N_ANSWERS):
        said = check.draw()
        scores = check.hear(speaker.answer(said, gap=rng.uniform(0, 0.5), rng=rng))
        yield "right answers", check.passes(scores, said)
        for name, change in (
            ("other words", check.others),
            ("another order", check.reordered),
            ("one word wrong", check.one_changed),
            ("two neighbours swapped", check.two_swapped),
        ):
            yield from ((name, check.passes(scores, change(said))) for _ in range(N_PROMPTS))
        yield "reversed", check.passes(scores, said[::-1])
    for _ in range(N_ANSWERS // 4):
        said = check.draw()
        plain = speaker.answer(said, rng=rng)
        for name, scores in {
            "run together": check.hear(speaker.hurried(said)),
            "pauses of 1.5 s": check.hear(speaker.answer(said, gap=1.5, rng=rng)),
            "after a chime": check.hear(np.r_[answers.chime(), plain]),
            "at 8 kHz": check.hear(plain, 8_000),
        }.items():
            yield f"right answers, {name}", check.passes(scores, said)
        fewer = np.delete(said, rng.integers(len(said)))
        scores = check.hear(speaker.answer(fewer, gap=rng.uniform(0, 0.5), rng=rng))
        yield "one word left out", check.passes(scores, said)
    for _ in range(2):
        looped = 3 * list(rng.permutation(check.vocabulary))
        for scores in (
            check.hear(speaker.answer(looped, gap=0)),
            check.hear(speaker.hurried(looped)),
        ):
            for _ in range(5 * N_PROMPTS):
                yield "the vocabulary over and over", check.passes(scores, check.draw())


def unprompted(check, name, samples):
    samples = samples[: 4 * check.n_samples]
    for piece in np.array_split(samples, -(-len(samples) // check.n_samples)):
        scores = check.hear(piece)
        for _ in range(5 * N_PROMPTS):
            yield name, check.passes(scores, check.draw())


def show_shares(bench, prefix, outcomes):
    tallies = {}
    for name, outcome in outcomes:
        tallies.setdefault(name, []).append(outcome)
    for name, own in tallies.items():
        bench.show(f"{prefix}: {name}", f"{np.mean(own):.2%} ({sum(own)} of {len(own)})")


def show_speed(bench, engine, speakers):
    """Right answers in 20 ms chunks, up to the decision."""
    gallery = engine.gallery({"": engine.profiler.profile(as_pcm(speakers[0].enrolment()))})
    prompts = [engine.recogniser.drawn_from[n % 5 :][:N_WORDS] for n in range(len(speakers))]
    clips = [as_pcm(own.answer(words)) for own, words in zip(speakers, prompts, strict=True)]
    heard = []

    def attempts():
        heard.clear()
        for words, pcm in zip(prompts, clips, strict=True):
            attempt = engine.attempt(gallery, "", RATE, words=words)
            any(attempt.feed(pcm[at : at + 320]).decision for at in range(0, len(pcm), 320))
            heard.append(attempt.finish().seconds)

    spent = 1000 * cpu_seconds(attempts, rounds=5)[0]
    bench.show("CPU for words and voice", f"{spent / sum(heard):.2f} ms per second of audio")
    bench.show("Median time to the decision", f"{np.median(heard):.1f} s")


def run(bench):
    corpus, engine = bench.corpus.parent, load_engine(Settings())
    speakers = answers.speakers(corpus)
    faint = np.random.default_rng(0).normal(0, 1e-5, 48 * RATE).astype(np.float32)
    for door in DOORS:
        check = Check(engine, corpus, door)
        show_shares(bench, door, (own for one in speakers for own in answered(check, one)))
        for name, recordings in {
            "ordinary talk": map(answers.read, answers.readers(corpus)),
            "silence and noise": [faint, *map(answers.read, sorted(corpus.glob("dev/noise/*")))],
        }.items():
            outcomes = (own for one in recordings for own in unprompted(check, name, one))
            show_shares(bench, door, outcomes)
    show_speed(bench, engine, speakers)

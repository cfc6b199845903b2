"""Synthesise the clips that a door's loudspeaker, the demo and the tests speak with.

Needs streamver and `pip install piper-tts huggingface_hub soundfile`.
The three Piper voices were trained on public-domain recordings. Synthetic speech is never used for
an accuracy figure.
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from streamver.dsp.pcm import as_pcm
from streamver.models.recogniser import FIRST_WORD, N_STATES, PosteriorStream, Recogniser

OUT = Path(__file__).parents[1] / "streamver" / "data" / "voices"
RATE = 16_000
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
}
# The demo plays the start of this clip, and the default needs over 5 s for its first words.
SKIPPED_SECONDS = {("ljspeech", "visit"): 4.4}
N_TAKES = 16  # of a word: Piper often garbles one that stands alone
SAY_WORDS = ("john", "ljspeech")
TEXTS = {
    "enrol": """I usually arrive a little before eight, when the yard is still quiet. My bicycle
        goes in the shed behind the workshop, next to the broken ladder. Then I put the kettle on,
        open both windows, and check which orders have to leave by noon. On Thursdays a van brings
        timber, glue and boxes of brass hinges, and everybody helps to carry them through.""",
    "visit": """Good morning, could you let me in please, my hands are full of shopping and it has
        just started to rain again. I am back from lunch earlier than planned, because the bakery
        on the corner had already sold its last loaf. Hello there, I only came to fetch the jacket
        that I left hanging over a chair in the meeting room. We have a visitor from the north
        this afternoon, so somebody ought to tidy the front office. It is getting dark out here,
        and I would very much like to finish the drawings before going home. Sorry to be so late,
        the number nine bus stood at the bridge for nearly a quarter of an hour.""",
}


def synthesise(voice, text, slowness=None):
    sentences = voice.synthesize(" ".join(text.split()), SynthesisConfig(length_scale=slowness))
    speech = np.concatenate([sentence.audio_float_array for sentence in sentences])
    return 0.5 * soxr.resample(speech, voice.config.sample_rate, RATE)


def trimmed(speech):
    sounding = np.flatnonzero(np.abs(speech) > 0.005)
    return speech[max(sounding[0] - 320, 0) : sounding[-1] + 320]


def clearest(voice, word, recogniser):
    """The take in which the recogniser hears the word for longest, and least of anything else."""
    first = FIRST_WORD + N_STATES * recogniser.vocabulary.index(word)

    def clarity(take):
        padded = np.pad(take, (RATE // 5, 2 * RATE))[: 2 * RATE]
        shares = np.exp(PosteriorStream(recogniser).push(as_pcm(padded))).sum(0)
        own = shares[first : first + N_STATES].sum()
        return min(own, 12) - 2 * (shares[1:].sum() - own)

    takes = (synthesise(voice, word + ".!"[n % 2], 1.3) for n in range(N_TAKES))
    return max(map(trimmed, takes), key=clarity)


def main():
    """Make the clips that are missing. Piper never says a text the same way twice."""
    OUT.mkdir(parents=True, exist_ok=True)
    recogniser = Recogniser.load()
    for name, model in VOICES.items():
        hf_hub_download("rhasspy/piper-voices", f"{model}.json")
        voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", model))
        for part, text in TEXTS.items():
            if not (path := OUT / f"{name}-{part}.ogg").exists():
                speech = synthesise(voice, text)[int(SKIPPED_SECONDS.get((name, part), 0) * RATE) :]
                soundfile.write(path, speech, RATE, subtype="OPUS")
        for word in recogniser.vocabulary if name in SAY_WORDS else ():
            if not (path := OUT / f"{name}-says-{word}.ogg").exists():
                soundfile.write(path, clearest(voice, word, recogniser), RATE, subtype="OPUS")


if __name__ == "__main__":
    main()

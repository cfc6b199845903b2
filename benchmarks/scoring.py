"""101 models of 2,048 leaves. The trees get 100 ms at a time; BLAS and Kaldi get it all at once."""

import re
from functools import partial

import numba
import numpy as np

from streamver.models import layers, tree
from streamver.models.adaptation import Adaptation
from streamver.models.growing import grow
from streamver.papers.mixtures import Exact, OwnSearch, TopC
from streamver.scoring import shared
from streamver.settings import ModelSettings, ScoringSettings

from .common import cpu_seconds

N_MODELS, N_LEAVES, N_FRAMES = 101, 2048, 4000


def score(scorer, bank, blocks):
    totals = np.zeros(N_MODELS)
    for block in blocks:
        scorer.score(block, [bank], [totals])


def write_kaldi_model(path, own):
    leaves = own.leaves
    precisions = 1 / own.variances[leaves]
    parts = {
        "WEIGHTS": own.weights[leaves],
        "MEANS_INVVARS": own.means[leaves] * precisions,
        "INV_VARS": precisions,
    }
    data = b"\0B<DiagGMM> "
    for name, array in parts.items():
        sizes = b"".join(b"\4" + size.to_bytes(4, "little") for size in array.shape)
        data += f"<{name}> F{'VM'[array.ndim - 1]} ".encode() + sizes + array.tobytes()
    path.write_bytes(data + b"</DiagGMM> ")
    return path


def kaldi_top_5(bench, background, speaker, frames):
    """Seconds per frame for selection and all models, less what a run on one frame costs."""
    ubm, model = (
        write_kaldi_model(bench.scratch / f"{n}.gmm", own)
        for n, own in enumerate((background, speaker))
    )
    best, spent = f"ark:{bench.scratch}/best.ark", []
    for some in (frames[:1], frames):
        features = bench.kaldi_features("test", some)
        selecting = bench.run_kaldi("gmm-gselect", "--n=5", ubm, features, best)
        scoring = min(
            bench.run_kaldi(
                "gmm-global-get-frame-likes", f"--gselect={best}", model, features, "ark:/dev/null"
            )
            for _ in range(3)
        )
        spent.append(selecting + N_MODELS * scoring)
    return (spent[1] - spent[0]) / len(frames)


def vector_width(kernel, *arguments):
    """The widest vector multiply-add in a kernel's machine code, in bits."""
    fresh = numba.njit(**{k: v for k, v in kernel.targetoptions.items() if k != "nopython"})(
        kernel.py_func
    )
    fresh(*arguments)
    code = fresh.inspect_asm(fresh.signatures[0])
    x86 = re.findall(r"(?:vfn?madd\d+ps|vpdpwssd|vpmaddwd)\s.*%([xyz])mm", code)
    arm = re.findall(r"(?:fmla|smlal2?)\s+(v)\d+\.4s", code)
    return max(({"x": 128, "v": 128, "y": 256, "z": 512}[kind] for kind in x86 + arm), default=0)


def run(bench):
    beam, frontend = ScoringSettings().beam, bench.verifier.engine.background.frontend
    background = grow(np.concatenate(bench.features), N_LEAVES, beam, 2)
    adaptation = Adaptation(background, ModelSettings())
    models = [adaptation.adapt(own) for own in sorted(bench.features, key=len)[-N_MODELS:]]
    frames = np.concatenate([frontend.frames(pcm).features for _, pcm in bench.clips[:100]])
    blocks = np.split(frames[:N_FRAMES], N_FRAMES // 10)
    contenders = [
        (shared.SharedSearch(adaptation, beam), blocks),
        (Exact(background, adaptation), [frames[: N_FRAMES // 10]]),
        (OwnSearch(background, adaptation, beam), blocks),
        (OwnSearch(background, adaptation, 0.0), blocks),
        (TopC(background, adaptation, 5), [frames[:N_FRAMES]]),
    ]
    spent = cpu_seconds(*(partial(score, own, own.bank(models), fed) for own, fed in contenders))
    ours, *others = (
        1e6 * s / sum(map(len, fed)) for s, (_, fed) in zip(spent, contenders, strict=True)
    )
    others.append(1e6 * kaldi_top_5(bench, background, adaptation.tree_of(models[0]), frames))
    bench.show("Leaves, dimensions", f"{len(background.leaves)}, {frames.shape[1]}")
    names = "exact BLAS", "own trees", "own trees at beam 0", "top 5 by BLAS", "top 5 by Kaldi"
    for name, theirs in zip(names, others, strict=True):
        bench.compare(f"Scoring against {name}", ours, theirs, "us per frame")

    bank, layer = contenders[0][0].bank(models), bench.verifier.engine.background.network.wide
    vector = np.zeros((4, 1024), np.float32)
    widths = (
        vector_width(tree._node_score, background.nodes[0], frames[0]),
        vector_width(
            shared._add_products,
            np.zeros(4, np.int32),
            vector.astype(np.int16),
            1.0,
            *bank,
            np.zeros(N_MODELS),
        ),
        vector_width(layers._dense, layer, vector[0], vector[0].copy(), 0.0),
    )
    bench.show("Bits per multiply-add: search, models, voiceprint", widths)

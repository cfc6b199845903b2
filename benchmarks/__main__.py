"""python -m benchmarks CORPUS TRIALS --campplus MODEL --kaldi DIR [--only PART ...]"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

from .common import Bench

PARTS = ["engine", "scoring", "training", "daemon", "commands"]
EXTRA_PARTS = [
    "console",
    "replay",
    "persistence",
    "scale",
    "store",
    "soak",
    "peers",
    "cascade",
    "words",
    "challenge",
]


def plot(ratios, path):
    axes = Figure((8, 0.8 + 0.35 * len(ratios)), layout="constrained").subplots()
    bars = axes.barh(list(ratios), list(ratios.values()), log=True)
    axes.bar_label(
        bars,
        [f"{ratio:.3g}" if ratio < 1000 else f"{ratio:.0f}" for ratio in ratios.values()],
        padding=3,
    )
    axes.set(xlabel="Times faster", xlim=(1, 2 * max(ratios.values())))
    axes.invert_yaxis()
    axes.figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("corpus", type=Path, help="one folder per speaker")
    parser.add_argument("trials", type=Path, help="a folder that `streamver evaluate` reads")
    parser.add_argument("--campplus", type=Path, required=True, help="CAM++ as ONNX")
    parser.add_argument("--kaldi", type=Path, required=True, help="the folder of Kaldi's programs")
    parser.add_argument("--only", nargs="+", choices=PARTS + EXTRA_PARTS, default=PARTS)
    parser.add_argument("--plot", type=Path, help="draw the ratios into this PNG")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.corpus, args.trials, args.campplus, args.kaldi, Path(scratch))
        for part in args.only:
            print(f"\n{part}")
            import_module(f".{part}", __package__).run(bench)
    if args.plot:
        plot(bench.ratios, args.plot)


if __name__ == "__main__":
    main()

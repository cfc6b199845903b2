"""Commands about models: train, evaluate, compare, experiments, download and calibrate-model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import StreamverError
from ..settings import FrontEndSettings, ModelSettings, Settings, find_config
from .common import Add, check_writable, settings_of

if TYPE_CHECKING:
    from ..training.corpus import Simulation


def add_commands(add: Add) -> None:
    """Describe the commands to the parser."""
    parser = add("train", train, "make a calibrated background model, or a word recogniser")
    _add_corpus(parser)
    _add_doors(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--extra", type=Path, metavar="DIR", help="more speakers, for the voiceprint"
    )
    parser.add_argument("--credits", type=Path, metavar="FILE", help="text to keep in the model")
    parser.add_argument(
        "--words",
        type=Path,
        metavar="DIR",
        help="make the recogniser instead, from DIR and DIR.tsv",
    )
    parser.add_argument(
        "--word-steps", type=int, default=24_000, metavar="N", help="of training it"
    )

    parser = add("evaluate", evaluate, "measure errors on a list of trials")
    parser.add_argument("trials", type=Path, metavar="TRIALS", help="a folder, or a trial list")
    parser.add_argument("--scores", type=Path, metavar="FILE", help="write a row per trial")
    parser.add_argument("--report", type=Path, metavar="DIR", help="write an HTML page")
    parser.add_argument("--site", action="store_true", help="calibrate on its site/ folder first")
    parser.add_argument("--anyone", type=int, metavar="N", help="no claims; N people are enrolled")
    parser.add_argument("--audio", type=Path, metavar="DIR", help="default: the list's folder")
    _add_cluster(parser)

    parser = add("compare", compare, "test where two score tables differ")
    parser.add_argument("tables", type=Path, nargs=2, metavar="SCORES")
    parser.add_argument("--report", type=Path, required=True, metavar="DIR")

    parser = add("experiments", experiments, "repeat the two papers' experiments")
    _add_corpus(parser)
    parser.add_argument("trials", type=Path, metavar="TRIALS")
    parser.add_argument("--report", type=Path, required=True, metavar="DIR")
    parser.add_argument("--paper", choices=["thesis", "isip"], default="thesis")
    parser.add_argument("--quick", action="store_true", help="small models, to try it out")

    parser = add("download", download, 'bring the second stage for [confirm] model = "campplus"')
    parser.add_argument("--to", type=Path, metavar="DIR", help="default: where the settings look")
    parser.add_argument(
        "--from", dest="source", type=Path, metavar="DIR", help="in place of the hub"
    )

    parser = add("calibrate-model", calibrate_model, "calibrate the settings' [confirm] model")
    _add_corpus(parser)
    _add_doors(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--doors", type=int, default=154, metavar="N", help="how many to simulate")


def train(args: Namespace) -> None:
    """Train a background model, or a word recogniser."""
    from ..io.parallel import workers
    from ..training import pipeline
    from ..training.corpus import find_talkers

    settings = settings_of(args)
    check_writable(args.out)
    credit = args.credits.read_text(encoding="utf-8-sig") if args.credits else ""
    if args.words:
        _train_recogniser(args, settings, credit)
        return
    with workers(args.cluster) as pool:
        talkers = find_talkers(args.corpus)
        extras = find_talkers(args.extra, len(talkers)) if args.extra else []
        model = pipeline.train(talkers, extras, settings, _simulation(args, settings), pool, credit)
    model.save(args.out)
    state = "calibrated" if model.header.calibration else "not calibrated, so for `evaluate` only"
    size = f"{len(model.tree.leaves)} leaves, {len(model.cohort)} impostors"
    print(f"Wrote {args.out}: {size}, {state}.")


def evaluate(args: Namespace) -> None:
    """Run trials; print the figures, and write what was asked for."""
    from ..evaluation.metrics import Outcomes
    from ..evaluation.run import run_trials
    from ..evaluation.table import write_table
    from ..evaluation.trials import read_trials
    from ..io.parallel import workers

    settings, trials = settings_of(args), read_trials(args.trials, args.audio, args.site)
    if args.anyone is not None:
        trials = trials.nameless(args.anyone)
    measurable = {trial.is_target for trial in trials.trials} == {True, False}
    if not measurable and not args.scores:
        raise StreamverError(
            "without both target and nontarget labels, only --scores can be written"
        )
    check_writable(args.scores)
    with workers(args.cluster) as pool:
        results = run_trials(trials, settings, pool)
    if args.scores:
        write_table(args.scores, results)
    if not measurable:
        print(f"Wrote {args.scores}. Error rates would take target and nontarget labels.")
        return
    outcomes = Outcomes(results, settings.decision.max_seconds)
    for figure in outcomes.figures():
        print("{:38} {:>7}   ({})".format(*figure.cells()))
    if args.report:
        from ..evaluation.report import write_report

        print("Wrote", write_report(args.report, args.trials.resolve().name, outcomes))


def compare(args: Namespace) -> None:
    """Set two score tables side by side."""
    from ..evaluation.metrics import Outcomes
    from ..evaluation.report import write_comparison
    from ..evaluation.table import read_table

    deadline = settings_of(args).decision.max_seconds
    one, other = (Outcomes(read_table(path), deadline) for path in args.tables)
    print("Wrote", write_comparison(args.report, [path.name for path in args.tables], one, other))


def experiments(args: Namespace) -> None:
    """Repeat a paper's experiments on a corpus."""
    from ..evaluation.trials import read_trials
    from ..experiments import isip, thesis
    from ..experiments.laboratory import Laboratory
    from ..training.corpus import find_talkers

    args.report.mkdir(parents=True, exist_ok=True)
    lab = Laboratory(find_talkers(args.corpus), read_trials(args.trials), abs(args.seed))
    write = {"thesis": thesis.write, "isip": isip.write}[args.paper]
    print("Wrote", write(args.report, lab, args.quick))


def download(args: Namespace) -> None:
    """Fetch CAM++, or copy it from a folder."""
    from ..models import hub

    config, confirm = args.config or find_config(), settings_of(args).confirm
    beside = confirm.folder if confirm else config and config.absolute().with_name("models")
    print("CAM++ is in", hub.download(args.to or beside or hub.user_folder(), args.source))


def calibrate_model(args: Namespace) -> None:
    """Calibrate a second-stage model."""
    from ..io.parallel import workers
    from ..training.calibrating import calibrate_second_stage
    from ..training.corpus import find_talkers

    settings = settings_of(args)
    check_writable(args.out)
    with workers(args.cluster) as pool:
        talkers, simulation = find_talkers(args.corpus), _simulation(args, settings)
        calibrate_second_stage(settings, talkers, simulation, args.doors, pool).save(args.out)
    print(f'Wrote {args.out}. Name it in the settings: [confirm] calibration = "{args.out}"')


def _train_recogniser(args: Namespace, settings: Settings, credit: str) -> None:
    from ..training.corpus import find_talkers
    from ..training.pipeline import train_recogniser

    talkers, simulation = find_talkers(args.corpus), _simulation(args, settings)
    model = train_recogniser(args.words, talkers, settings, simulation, args.word_steps, credit)
    model.save(args.out)
    print(f"Wrote {args.out}: a recogniser of {', '.join(model.vocabulary)}.")


def _add_corpus(parser: ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path, metavar="CORPUS", help="one folder per speaker")
    parser.add_argument("--seed", type=int, default=0)


def _add_doors(parser: ArgumentParser) -> None:
    parser.add_argument("--rooms", type=Path, metavar="DIR", help="impulse responses to add")
    parser.add_argument("--noise", type=Path, metavar="DIR", help="noise recordings to add")
    _add_cluster(parser)


def _add_cluster(parser: ArgumentParser) -> None:
    parser.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler to work on")


def _simulation(args: Namespace, settings: Settings) -> "Simulation":
    from ..io.audio import audio_files
    from ..training.corpus import Simulation

    extras = []
    for folder in (args.rooms, args.noise):
        extras.append(audio_files(folder) if folder else ())
        if folder and not extras[-1]:
            raise StreamverError(f"there is no audio in {folder}")
    rate = (settings.frontend or FrontEndSettings()).rate
    return Simulation(
        abs(args.seed), rate, (settings.model or ModelSettings()).simulate_doors, *extras
    )

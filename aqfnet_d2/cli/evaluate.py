"""Score a model on labelled data, with curves, a confusion matrix and the best threshold."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import aqfnet_d2
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, help="a checkpoint, or a D-FINE folder or hub name")
    parser.add_argument("--data", required=True, metavar="PATH", help="a folder, a label file or a registered name")
    parser.add_argument("--split", choices=["train", "val", "test", "holdout"], help="default: val, or the only one")
    parser.add_argument("--out", type=Path, default="output/eval", metavar="DIR", help="default: output/eval")
    options.add_size(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    from aqfnet_d2.reports.evaluation_plots import class_table

    result = aqfnet_d2.evaluate(args.weights, args.data, args.out, split=args.split, size=args.size, device=args.device)
    print(f"\n{class_table(result.evaluation, result.class_names)}\n")
    for title, key in (("Best F1", "best_f1"), ("CCM", "ccm")):
        if key in result.scores:
            print(f"{title}: " + ", ".join(f"{name} {value:.2f}" for name, value in result.scores[key].items()))
    print(f"Scores, plots and results are in {result.folder}.")

"""Score a model on labelled data, with curves, a confusion matrix and the best threshold."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from aqfnet_d2.checkpoint import read_weights
from aqfnet_d2.cli import options
from aqfnet_d2.datasets.catalog import load_for_scoring
from aqfnet_d2.engine.evaluation import evaluate, save_evaluation
from aqfnet_d2.hardware import pick_device
from aqfnet_d2.modeling.loading import load_model
from aqfnet_d2.modeling.resize import Framing, network_size
from aqfnet_d2.reports.evaluation_plots import class_table, plot_evaluation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, help="a checkpoint, or a D-FINE folder or hub name")
    parser.add_argument("--data", required=True, metavar="PATH", help="a folder, a label file or a registered name")
    parser.add_argument("--split", choices=["train", "val", "test", "holdout"], help="default: val, or the only one")
    parser.add_argument("--out", type=Path, default="output/eval", metavar="DIR", help="default: output/eval")
    options.add_size(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    model = load_model(read_weights(args.weights)).to(pick_device(args.device))
    if args.size:
        model.framing = Framing(network_size(args.size))
    split = load_for_scoring(args.data, args.split).with_classes(model.class_names, model.class_ids)
    evaluation = evaluate(model, split)
    assert evaluation is not None
    save_evaluation(evaluation, split, args.out)
    plot_evaluation(evaluation, split.class_names, model.criterion.level_bounds, args.out)
    print(f"\n{class_table(evaluation, split.class_names)}\n")
    for title, key in (("Best F1", "best_f1"), ("CCM", "ccm")):
        if key in evaluation.scores:
            print(f"{title}: " + ", ".join(f"{name} {value:.2f}" for name, value in evaluation.scores[key].items()))
    print(f"Scores, plots and results are in {args.out}.")

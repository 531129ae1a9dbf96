"""Draw a model's features, density map, queries and detections; or two models', side by side."""

from argparse import ArgumentParser, Namespace

from aqfnet_d2.cli import options
from aqfnet_d2.deploy.inputs import Inputs
from aqfnet_d2.reports.explanation import Explainer, draw_explanations


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="images or folders")
    parser.add_argument("--weights", required=True, action="append", help="a checkpoint; repeat it to compare models")
    options.add_out(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    inputs = Inputs(args.images, videos=False)
    explainers = [Explainer(weights, args.device) for weights in args.weights]
    for frame in inputs.frames(ahead=2):
        draw_explanations(explainers, frame.picture, path := args.out / f"{frame.name}.explained.png")
        print(f"Wrote {path}.")
    options.exit_if_skipped(inputs)

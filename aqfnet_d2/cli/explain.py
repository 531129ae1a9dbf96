"""Draw a model's features, density map, queries and detections; or two models', side by side."""

from argparse import ArgumentParser, Namespace

import aqfnet_d2
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="images or folders")
    parser.add_argument("--weights", required=True, action="append", help="a checkpoint; repeat it to compare models")
    options.add_out(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    result = aqfnet_d2.explain(args.weights, args.images, args.out, device=args.device)
    for path in result.pictures:
        print(f"Wrote {path}.")
    options.exit_if_skipped(result.failures)

"""Compare finished runs: accuracy, cost, speed, significance over seeds, and curves."""

from argparse import ArgumentParser, Namespace

import aqfnet_d2
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="output folders; the first is the baseline")
    options.add_out(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    print(aqfnet_d2.compare(args.runs, args.out, device=args.device).markdown)
    print(f"Open {args.out / 'comparison.html'}.")

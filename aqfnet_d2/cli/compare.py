"""Compare finished runs: accuracy, cost, speed, significance over seeds, and curves."""

from argparse import ArgumentParser, Namespace

from aqfnet_d2.cli import options
from aqfnet_d2.hardware import describe_device, pick_device
from aqfnet_d2.reports.comparison import write_comparison
from aqfnet_d2.reports.runs import read_arms


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="output folders; the first is the baseline")
    options.add_out(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    print(write_comparison(read_arms(args.runs, args.device), describe_device(pick_device(args.device)), args.out))
    print(f"Open {args.out / 'comparison.html'}.")

"""Write a model as one ONNX file, checked against PyTorch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import aqfnet_d2
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, help="a checkpoint, or a D-FINE folder or hub name")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as model.onnx")
    options.add_size(parser)


def run(args: Namespace) -> None:
    path, difference = aqfnet_d2.export(args.weights, args.out, size=args.size)
    print(f"Wrote {path}. At batch 1 and 3 its boxes and scores are PyTorch's within {difference:.0e}.")

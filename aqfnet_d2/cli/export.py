"""Write a model as one ONNX file, checked against PyTorch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import aqfnet_d2
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, help="a checkpoint, or a D-FINE folder or hub name")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as model.onnx")
    options.add_size(parser)
    parser.add_argument("--int8", metavar="DATA", help="calibrate INT8 on this labelled data; written only if it pays")


def run(args: Namespace) -> None:
    if args.int8:
        path, trial = aqfnet_d2.export_int8(args.weights, args.int8, args.out, size=args.size)
        print(f"Wrote {path}. {trial}.")
        return
    path, difference = aqfnet_d2.export(args.weights, args.out, size=args.size)
    print(f"Wrote {path}. At batch 1 and 3 its boxes and scores are PyTorch's within {difference:.0e}.")

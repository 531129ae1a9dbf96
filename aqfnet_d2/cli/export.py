"""Write a model as one ONNX file, checked against PyTorch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from aqfnet_d2.cli import options
from aqfnet_d2.deploy.export import export_onnx


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, help="a checkpoint, or a D-FINE folder or hub name")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as model.onnx")
    options.add_size(parser)


def run(args: Namespace) -> None:
    difference = export_onnx(args.weights, args.out, args.size)
    print(f"Wrote {args.out}. At batch 1 and 3 its boxes and scores are PyTorch's within {difference:.0e}.")

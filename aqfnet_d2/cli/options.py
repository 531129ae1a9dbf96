"""Options that several subcommands share."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any, Literal

SOME_INPUTS_SKIPPED = 3  # An exit status. 1 is an error, and 2 a wrong command line.


def size(text: str) -> int | tuple[int, int]:
    """ "640", or WIDTHxHEIGHT, which is returned as (height, width)."""
    match [int(side) if side.isdecimal() else 0 for side in text.lower().replace("×", "x").split("x")]:
        case [side] if side:
            return side
        case [width, height] if width and height:
            return height, width
    raise ArgumentTypeError(f"{text!r} is not a side or WIDTHxHEIGHT in pixels")


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def _tile(text: str) -> int | tuple[int, int] | Literal[False]:
    return False if text == "off" else size(text)


def add_out(parser: ArgumentParser, required: bool = True) -> None:
    parser.add_argument("--out", type=Path, required=required, metavar="DIR", help="folder for the results")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")


def add_size(parser: ArgumentParser, default: str = "the checkpoint's") -> None:
    parser.add_argument("--size", type=size, help=f"network input: a side or WIDTHxHEIGHT (default: {default})")


def add_predictor(parser: ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--weights", required=required, help="a checkpoint, an ONNX file, or a D-FINE folder or hub name"
    )
    parser.add_argument("--threshold", type=float, help="lowest score to keep (default: the checkpoint's, else 0.5)")
    parser.add_argument(
        "--tile", type=_tile, help="a side, WIDTHxHEIGHT or off (default: chosen for very large frames)"
    )
    parser.add_argument(
        "--runtime", choices=["pytorch", "openvino", "onnxruntime"], help="default: the quickest that is installed"
    )
    add_size(parser)
    add_device(parser)


def predictor_options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("threshold", "device", "tile", "runtime")} | {
        "input_size": args.size
    }


def exit_if_skipped(failures: list[str]) -> None:
    if failures:
        print(f"Files that could not be read: {len(failures)}.")
        raise SystemExit(SOME_INPUTS_SKIPPED)

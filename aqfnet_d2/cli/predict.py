"""Find objects in images, folders and videos."""

from argparse import ArgumentParser, Namespace

import aqfnet_d2
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="images, folders or videos")
    options.add_out(parser)
    options.add_predictor(parser)
    parser.add_argument("--csv", action="store_true", help="also write predictions.csv")
    parser.add_argument("--yolo", action="store_true", help="also write YOLO label files")
    parser.add_argument("--no-pictures", action="store_true", help="write no annotated images or video")


def run(args: Namespace) -> None:
    files = {"csv": args.csv, "yolo": args.yolo, "pictures": not args.no_pictures}
    result = aqfnet_d2.predict(
        args.weights, args.inputs, args.out, **files, **options.predictor_options(args), progress=True
    )
    found = f"{sum(len(frame.found) for frame in result.frames):,} detections at {result.threshold:g} or more"
    print(f"{result.ledger.totals}\n{found} in {len(result.frames):,} frames; see {args.out}.")
    options.exit_if_skipped(result.failures)

"""Find objects in images, folders and videos."""

from argparse import ArgumentParser, Namespace

from aqfnet_d2.cli import options
from aqfnet_d2.reports.predictions import PredictionWriter, find_inputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="images, folders or videos")
    options.add_out(parser)
    options.add_predictor(parser)
    parser.add_argument("--csv", action="store_true", help="also write predictions.csv")
    parser.add_argument("--yolo", action="store_true", help="also write YOLO label files")
    parser.add_argument("--no-pictures", action="store_true", help="write no annotated images or video")


def run(args: Namespace) -> None:
    inputs = find_inputs(args.inputs, args.out)
    predictor = options.open_predictor(args)
    writer = PredictionWriter(predictor, args.out, pictures=not args.no_pictures, csv=args.csv, yolo=args.yolo)
    writer.write(inputs)
    found = f"{writer.detections:,} detections at {predictor.threshold:g} or more"
    print(f"{found} in {writer.frames:,} frames; see {args.out}.")
    options.exit_if_skipped(inputs)

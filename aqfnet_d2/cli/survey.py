"""Turn a flight's frames into one list of findings on a map."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

import aqfnet_d2
from aqfnet_d2.cli import options

_CONDITIONS = {
    "emissivity": ("E", "of the surface, up to 1"),
    "distance": ("M", "metres from the camera to the surface"),
    "humidity": ("PERCENT", "of the air"),
    "reflected": ("CELSIUS", "the temperature that the surface reflects"),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the flight's images, as the drone saved them")
    options.add_out(parser)
    parser.add_argument(
        "--detections", type=Path, metavar="JSON", help="boxes as `aqfnet predict` writes them, in place of --weights"
    )
    options.add_predictor(parser, required=False)
    parser.add_argument(
        "--kind", choices=["thermal", "visible", "zoom"], help="which pictures of each shot (default: the first there)"
    )

    placing = parser.add_argument_group("placing")
    placing.add_argument(
        "--height", type=options.positive, metavar="M", help="metres above the objects, where pictures cannot show it"
    )
    placing.add_argument(
        "--position-error",
        type=options.positive,
        metavar="M",
        help="typical error of a frame's GPS position, in metres (default: the RTK receiver's, else 1)",
    )

    heat = parser.add_argument_group("temperatures", "Each file's own settings apply, except for those given.")
    for name, (metavar, meaning) in _CONDITIONS.items():
        heat.add_argument(f"--{name}", type=float, metavar=metavar, help=meaning)
    heat.add_argument(
        "--severity-thresholds",
        type=options.positive,
        nargs=2,
        metavar=("MEDIUM", "HIGH"),
        help="the least ΔT, in kelvin, for which each severity is suggested (default: 10 20)",
    )


def run(args: Namespace) -> None:
    names = ("weights", "detections", "kind", "height", "position_error", "severity_thresholds", *_CONDITIONS)
    given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    result = aqfnet_d2.survey(args.folder, args.out, **given, **options.predictor_options(args), progress=True)
    print(result.ledger.totals, *result.notes, sep="\n")
    for why, count in Counter(frame.heat.lacks for frame in result.frames if frame.heat.lacks).items():
        print(f"No temperatures in {count:,} of {len(result.frames):,} frames: {why}.")
    for why, count in Counter(result.unplaced.values()).items():
        print(f"No place for {count:,} of {len(result.frames):,} frames: {why}.")
    print(f"{result.headline}\nOpen {args.out / 'report.html'}.")
    options.exit_if_skipped(list(result.unread))

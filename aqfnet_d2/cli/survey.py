"""Turn a flight's frames into one list of findings on a map."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from aqfnet_d2.cli import options
from aqfnet_d2.deploy.inputs import Inputs
from aqfnet_d2.errors import InputError
from aqfnet_d2.reports.survey_report import write_survey
from aqfnet_d2.survey.findings import DEFAULT_POSITION_ERROR, SurveyFrame, survey


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the flight's images, as the drone saved them")
    options.add_out(parser)
    options.add_predictor(parser)
    parser.add_argument(
        "--height",
        type=options.positive,
        metavar="M",
        help="metres above the objects (default: above the take-off point)",
    )
    parser.add_argument(
        "--position-error",
        type=options.positive,
        default=DEFAULT_POSITION_ERROR,
        metavar="M",
        help="typical error of a frame's position on the ground, in metres (default: %(default)s)",
    )


def run(args: Namespace) -> None:
    inputs = Inputs([args.folder], videos=False)
    predictor = options.open_predictor(args)
    args.out.mkdir(parents=True, exist_ok=True)  # A folder that cannot be made should fail before the long part.
    frames = [SurveyFrame.read(f.path, f.name, found, args.height) for f, found in inputs.detect(predictor)]
    if not frames:
        raise InputError(f"{args.folder}: no image could be read")
    result = survey(frames, args.position_error)
    write_survey(result, predictor.class_names, args.folder.resolve().name, inputs.failures, args.out)
    sightings, unplaced = sum(len(f.found.scores) for f in frames), sum(frame.camera is None for frame in frames)
    print(f"{len(result.findings):,} findings from {sightings:,} sightings in {len(frames):,} frames.")
    if unplaced:
        print(f"Frames without a position, whose findings are listed as unplaced: {unplaced:,}.")
    print(f"Open {args.out / 'report.html'}.")
    options.exit_if_skipped(inputs)

"""The `aqfnet` command. Each module here parses one subcommand's options and prints its result."""

import argparse
from collections.abc import Sequence

import cv2

from aqfnet_d2 import __version__
from aqfnet_d2.cli import compare, evaluate, explain, export, inspect, predict, survey, train
from aqfnet_d2.console import reporting_errors, start_logging
from aqfnet_d2.hardware import keep_freed_memory

_COMMANDS = {
    "inspect": inspect,
    "train": train,
    "eval": evaluate,
    "predict": predict,
    "survey": survey,
    "export": export,
    "compare": compare,
    "explain": explain,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("aqfnet", description="Find tiny objects in drone images with AQF-Net.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    args = parser.parse_args(argv)
    start_logging()
    keep_freed_memory()
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # We name the files that it cannot read.
    with reporting_errors():
        args.run(args)

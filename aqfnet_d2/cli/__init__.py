"""The `aqfnet` command. Each module here parses one subcommand's options and prints its result.

They reach the work through the package's lazy names, so that help and usage errors load nothing heavy.
"""

import argparse
import os
from collections.abc import Sequence

from aqfnet_d2 import __version__, console
from aqfnet_d2.cli import compare, evaluate, explain, export, inspect, predict, survey, train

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
        command.set_defaults(run=module.run, own_process=argv is None)
        module.add_arguments(command)
        command.add_argument(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="MODULE",
            help="a module or Python file that defines your own components or data sets",
        )
    args = parser.parse_args(argv)
    console.take_over_process(stream="stderr" if getattr(args, "json", False) else "stdout")
    if args.own_process:
        console.collect_less_often()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # We name the files that it cannot read.
    with console.reporting_errors():
        console.import_components(args.imports)
        args.run(args)

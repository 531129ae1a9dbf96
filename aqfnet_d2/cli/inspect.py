"""Show what is in a data set and what is wrong with it."""

import json
from argparse import ArgumentParser, Namespace

import aqfnet_d2
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", help="a folder or a label file")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")
    options.add_out(parser, required=False)


def run(args: Namespace) -> None:
    from aqfnet_d2.reports.inspection import as_text

    summary = aqfnet_d2.inspect(args.path, args.out, progress=True)
    print(json.dumps(summary, indent=1, ensure_ascii=False) if args.json else as_text(summary))

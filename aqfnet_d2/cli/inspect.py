"""Show what is in a data set and what is wrong with it."""

import json
from argparse import ArgumentParser, Namespace

from aqfnet_d2.cli import options
from aqfnet_d2.datasets.readers import read_dataset
from aqfnet_d2.files import write_json
from aqfnet_d2.reports.inspection import as_text, save_pictures, summarise, with_images_decoded


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", help="a folder or a label file")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")
    options.add_out(parser, required=False)


def run(args: Namespace) -> None:
    dataset = with_images_decoded(read_dataset(args.path))
    summary = summarise(dataset)
    print(json.dumps(summary, indent=1, ensure_ascii=False) if args.json else as_text(summary))
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        write_json(args.out / "summary.json", summary)
        save_pictures(dataset, args.out)

"""Train on a labelled data set in COCO, YOLO, Pascal VOC, CVAT, DOTA or VisDrone format."""

import copy
from argparse import ArgumentParser, Namespace
from pathlib import Path

from aqfnet_d2.cli import options
from aqfnet_d2.datasets.catalog import load_train_and_val
from aqfnet_d2.engine import run as run_config
from aqfnet_d2.engine.config import apply_overrides
from aqfnet_d2.engine.defaults import fit_to_data, starting_config
from aqfnet_d2.engine.launch import Cluster
from aqfnet_d2.engine.run_folder import RunFolder
from aqfnet_d2.hardware import pick_device


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="PATH", help="a folder, a label file or a registered name")
    options.add_out(parser)
    parser.add_argument("--model", choices=list("nsm"), help="default: what --weights is; else m on a GPU, n on a CPU")
    parser.add_argument("--epochs", type=options.positive, help="default: 80")
    options.add_size(parser, "640; the crops' size, if tiny objects call for crops")
    parser.add_argument("--weights", help="a checkpoint, a D-FINE, a timm backbone, or none (default: public weights)")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    options.add_device(parser)
    parser.add_argument("--num-gpus", type=int, default=1, help="on each machine")
    parser.add_argument("--num-machines", type=int, default=1)
    parser.add_argument("--machine-rank", type=int, default=0)
    parser.add_argument("--dist-url", default="auto", help="tcp://HOST:PORT of machine 0")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="config overrides")


def run(args: Namespace) -> None:
    if not args.resume:
        RunFolder(args.out).checkpoint_to_resume(resume=False)  # Refuses before anything is downloaded or read.
    settings = {
        "dataloader.train.dataset": Path(args.data).resolve() if Path(args.data).exists() else args.data,
        "train.output_dir": args.out.resolve(),
        "train.epochs": args.epochs,
        "train.device": args.device,
        "model.input_size": list(args.size) if isinstance(args.size, tuple) else args.size,
    }
    overrides = [f"{key}={value}" for key, value in settings.items() if value is not None] + args.overrides
    cfg = starting_config(args.model, args.weights, "m" if pick_device(args.device).type == "cuda" else "n")
    data = apply_overrides(copy.deepcopy(cfg), overrides).dataloader
    splits = load_train_and_val(data.train.dataset, data.test.dataset)
    cluster = Cluster(args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
    run_config(fit_to_data(cfg, splits[0], overrides), resume=args.resume, cluster=cluster, splits=splits)

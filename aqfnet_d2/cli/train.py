"""Train on a labelled data set in COCO, YOLO, Pascal VOC, CVAT, LabelMe, DOTA or VisDrone format."""

from argparse import ArgumentParser, Namespace

import aqfnet_d2
from aqfnet_d2 import console
from aqfnet_d2.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="PATH", help="a folder, a label file or a registered name")
    options.add_out(parser)
    parser.add_argument("--model", choices=list("nsm"), help="default: what --weights is; else m on a GPU, n on a CPU")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=options.positive, help="the time for the whole run")
    length.add_argument("--epochs", type=options.positive, help="default: a length that suits the data and the machine")
    options.add_size(parser, "the model's own; this is the size of the training crops")
    parser.add_argument("--weights", help="a checkpoint, a D-FINE, a timm backbone, or none (default: public weights)")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    options.add_device(parser)
    parser.add_argument("--num-gpus", type=int, default=1, help="on each machine")
    parser.add_argument("--num-machines", type=int, default=1)
    parser.add_argument("--machine-rank", type=int, default=0)
    parser.add_argument("--dist-url", default="auto", help="tcp://HOST:PORT of machine 0")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="config overrides")


def run(args: Namespace) -> None:
    from aqfnet_d2.engine.launch import Cluster

    chosen = ("model", "minutes", "epochs", "size", "weights", "resume", "device", "overrides")
    aqfnet_d2.train(
        args.data,
        args.out,
        **{name: getattr(args, name) for name in chosen},
        cluster=Cluster(args.num_gpus, args.num_machines, args.machine_rank, args.dist_url),
        started=console.start_time(args.own_process),
    )

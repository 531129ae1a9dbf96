"""What `train_net.py` does."""

import json
import logging
import re
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import cloudpickle
import torch
from detectron2.engine import default_argument_parser
from detectron2.utils import comm
from omegaconf import DictConfig

from aqfnet_d2 import console
from aqfnet_d2.checkpoint import Checkpoint, read_checkpoint, read_start
from aqfnet_d2.checkpoint.loading import check_normalisation, load_exactly
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine.config import load_config
from aqfnet_d2.engine.evaluation import save_evaluation, warn_of_overlap
from aqfnet_d2.engine.launch import Cluster, launch
from aqfnet_d2.engine.parts import build_model
from aqfnet_d2.engine.resume import as_format_1_ran, holdout_rule
from aqfnet_d2.engine.run_folder import BEST, FINAL, LAST, LOG, SCORES, RunFolder
from aqfnet_d2.engine.sources import build_evaluation, read_splits, read_val
from aqfnet_d2.engine.training import TrainedRun, train
from aqfnet_d2.errors import InputError
from aqfnet_d2.output_folder import staged
from aqfnet_d2.runtime.hardware import pick_device

logger = logging.getLogger(__name__)

_EXAMPLES = """examples:
  python train_net.py --config-file configs/visdrone/aqfnet_m.py --num-gpus 2
  python train_net.py --config-file output/run/config.yaml --eval-only train.init_checkpoint=output/run/model_best.pth
"""


def main(argv: Sequence[str] | None = None) -> None:
    args = default_argument_parser(_EXAMPLES).parse_args(argv)
    console.take_over_process()
    with console.reporting_errors():
        started = console.start_time(own_process=argv is None)
        cfg = load_config(args.config_file, args.opts or [])
        cluster = Cluster(args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
        if args.eval_only:
            _launch(_evaluate_only, cfg, cluster, args.resume)
        else:
            run(cfg, resume=args.resume, cluster=cluster, started=started)


def run(
    cfg: DictConfig,
    *,
    resume: bool = False,
    cluster: Cluster | None = None,
    splits: tuple[Split, Split] | None = None,
    started: float | None = None,
) -> TrainedRun:
    """Train on every device of `cluster`. `splits` are the config's, if they are read already."""
    folder, cluster = RunFolder(cfg.train.output_dir), cluster or Cluster()
    folder.refuse_data_folder(cfg.dataloader.train.get("dataset"))
    with folder.owned(resume) if cluster.machine_rank == 0 else nullcontext():
        _launch(_train, cfg, cluster, resume, splits, started or time.time())
    if cluster.machine_rank:
        return TrainedRun(folder.path, folder.path / BEST, None, {})
    state = read_checkpoint(folder.path / LAST).training or {}
    scores = json.loads((folder.path / SCORES).read_bytes()) if (folder.path / SCORES).is_file() else {}
    return TrainedRun(folder.path, folder.path / BEST, state["best_score"], scores)


def _launch(job: object, cfg: DictConfig, cluster: Cluster, *arguments: object) -> None:
    # cloudpickle carries classes that the config file itself defines.
    pickled, talks = cloudpickle.dumps((job, cfg)), console.is_talking()
    launch(partial(_on_device, pickled, arguments, talks), cluster, on_gpu=pick_device(cfg.train.device).type == "cuda")


def _on_device(pickled: bytes, arguments: tuple[object, ...], talks: bool) -> None:
    job, cfg = cloudpickle.loads(pickled)
    if talks and comm.get_world_size() > 1:
        console.take_over_process(logging.INFO if comm.is_main_process() else logging.WARNING)
    Path(cfg.train.output_dir).mkdir(parents=True, exist_ok=True)
    log = console.logging_to(Path(cfg.train.output_dir) / LOG) if comm.is_main_process() else nullcontext()
    devices = [device.index] if (device := pick_device(cfg.train.device)).type == "cuda" else []
    benchmarked, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, cfg.train.cudnn_benchmark
    try:
        with log, torch.random.fork_rng(devices), torch.enable_grad():
            job(cfg, *arguments)
    finally:
        torch.backends.cudnn.benchmark = benchmarked


def _train(cfg: DictConfig, resume: bool, splits: tuple[Split, Split] | None, started: float) -> None:
    folder = RunFolder(cfg.train.output_dir)
    resumed = read_checkpoint(folder.path / LAST) if resume and (folder.path / LAST).exists() else None
    comm.synchronize()
    if resumed:
        cfg = as_format_1_ran(cfg, resumed, folder)
    train(cfg, *(splits or read_splits(cfg.dataloader, holdout_rule(resumed))), resumed, started)


def _weights_to_evaluate(cfg: DictConfig, folder: Path, resume: bool) -> Checkpoint:
    """`train.init_checkpoint` if it is a whole model, as in Detectron2; otherwise the run's own latest."""
    source = cfg.train.init_checkpoint
    if (
        source
        and not resume
        and not re.search(r"^timm/|\.pkl$", source)
        and isinstance(start := read_start(source), Checkpoint)
    ):
        return start
    for path in (folder / LAST, folder / FINAL):
        if path.exists():
            return read_checkpoint(path)
    raise InputError(f"nothing to evaluate: {folder} has no checkpoint; name one with train.init_checkpoint=FILE")


def _evaluate_only(cfg: DictConfig, resume: bool) -> None:
    folder = RunFolder(cfg.train.output_dir)
    checkpoint = _weights_to_evaluate(cfg, folder.path, resume)
    cfg = as_format_1_ran(cfg, checkpoint, folder)
    names, ids = checkpoint.architecture["class_names"], checkpoint.architecture["class_ids"]
    model = build_model(cfg, names or [str(i) for i in range(checkpoint.architecture["decoder"]["num_classes"])], ids)
    load_exactly(model, checkpoint.weights, checkpoint.source)
    check_normalisation(model, checkpoint)
    logger.info(f"Evaluating {checkpoint.source}.")
    split = read_val(cfg.dataloader, holdout_rule(checkpoint)).with_classes(model.class_names, model.class_ids)
    if evaluation := build_evaluation(cfg.dataloader, model.to(pick_device(cfg.train.device)))(split):
        warn_of_overlap(evaluation, checkpoint)
        with staged(folder.path / "inference", "eval") as out:
            save_evaluation(evaluation, split, out)

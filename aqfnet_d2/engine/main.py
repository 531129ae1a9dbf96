"""What `train_net.py` does."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cloudpickle
import torch
from detectron2.engine import default_argument_parser
from detectron2.utils import comm
from omegaconf import DictConfig

from aqfnet_d2.checkpoint import Checkpoint, read_checkpoint, read_start
from aqfnet_d2.console import reporting_errors, start_logging
from aqfnet_d2.datasets.catalog import load_split, load_train_and_val, load_val
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine.config import load_config
from aqfnet_d2.engine.evaluation import evaluate, save_evaluation
from aqfnet_d2.engine.launch import Cluster, launch
from aqfnet_d2.engine.run_folder import FINAL, LAST, RunFolder
from aqfnet_d2.engine.training import build_model, train
from aqfnet_d2.errors import InputError
from aqfnet_d2.hardware import keep_freed_memory, pick_device
from aqfnet_d2.modeling.loading import check_normalisation, load_exactly

logger = logging.getLogger(__name__)

_EXAMPLES = """examples:
  python train_net.py --config-file configs/visdrone/aqfnet_m.py --num-gpus 2
  python train_net.py --config-file output/run/config.yaml --eval-only train.init_checkpoint=output/run/model_best.pth
"""


def main(argv: Sequence[str] | None = None) -> None:
    args = default_argument_parser(_EXAMPLES).parse_args(argv)
    with reporting_errors():
        cfg = load_config(args.config_file, args.opts or [])
        cluster = Cluster(args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
        run(cfg, resume=args.resume, eval_only=args.eval_only, cluster=cluster)


def run(
    cfg: DictConfig,
    *,
    resume: bool = False,
    eval_only: bool = False,
    cluster: Cluster | None = None,
    splits: tuple[Split, Split] | None = None,
) -> None:
    """Train, or only evaluate, on every device of `cluster`. `splits` are the config's, if they are read already."""
    # cloudpickle carries classes that the config file itself defines.
    job = partial(_run_on_device, cloudpickle.dumps(cfg), resume, eval_only, splits)
    launch(job, cluster or Cluster(), on_gpu=pick_device(cfg.train.device).type == "cuda")


def _run_on_device(pickled_cfg: bytes, resume: bool, eval_only: bool, splits: tuple[Split, Split] | None) -> None:
    cfg = cloudpickle.loads(pickled_cfg)
    folder = RunFolder(cfg.train.output_dir)
    resumed = None if eval_only else folder.checkpoint_to_resume(resume)
    comm.synchronize()
    folder.path.mkdir(parents=True, exist_ok=True)
    start_logging(folder.path / "log.txt")
    keep_freed_memory()
    torch.backends.cudnn.benchmark = cfg.train.cudnn_benchmark
    if eval_only:
        _evaluate_only(cfg, _weights_to_evaluate(cfg, folder.path, resume))
    else:
        splits = splits or load_train_and_val(cfg.dataloader.train.dataset, cfg.dataloader.test.dataset)
        train(cfg, *splits, resumed)


def _weights_to_evaluate(cfg: DictConfig, folder: Path, resume: bool) -> Checkpoint:
    """`train.init_checkpoint` if it is a whole model, as in Detectron2; otherwise the run's own latest."""
    source = cfg.train.init_checkpoint
    if source and not resume and not source.startswith("timm/") and isinstance(start := read_start(source), Checkpoint):
        return start
    for path in (folder / LAST, folder / FINAL):
        if path.exists():
            return read_checkpoint(path)
    raise InputError(f"nothing to evaluate: {folder} has no checkpoint; name one with train.init_checkpoint=FILE")


def _evaluate_only(cfg: DictConfig, checkpoint: Checkpoint) -> None:
    names, ids = checkpoint.architecture["class_names"], checkpoint.architecture["class_ids"]
    model = build_model(cfg, names, ids)
    load_exactly(model, checkpoint.weights, checkpoint.source)
    check_normalisation(model, checkpoint)
    logger.info(f"Evaluating {checkpoint.source}.")
    train_source, val_source = cfg.dataloader.train.dataset, cfg.dataloader.test.dataset
    split = load_split(val_source, "val") if val_source else load_val(train_source)
    split = split.with_classes(model.class_names, model.class_ids)
    if evaluation := evaluate(model.to(pick_device(cfg.train.device)), split, cfg.dataloader.test.batch_size):
        save_evaluation(evaluation, split, Path(cfg.train.output_dir) / "inference")

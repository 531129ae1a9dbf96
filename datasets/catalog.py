"""Data sets by name or by path, for our engine and for Detectron2's `DatasetCatalog`."""

import logging
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from aqfnet_d2.datasets.holdout import HoldOut, divide, hold_out
from aqfnet_d2.datasets.readers import read_dataset
from aqfnet_d2.datasets.records import Dataset, Split
from aqfnet_d2.datasets.registry import is_registered, load_registered, register_lazily
from aqfnet_d2.errors import InputError

logger = logging.getLogger(__name__)

_PROBLEMS_SHOWN = 5


def data_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def register_dataset(name: str, path: str | Path, split: str | None = None) -> None:
    """Register labels in any format that `read_dataset` knows. They are read now, so that the metadata is whole.

    `split` picks "train", "val" or "test" where `path` has several; by default, the one that `name` ends in.
    """
    loaded = load_split(Path(path), split or name.rsplit("_", 1)[-1], or_only=split is None)
    register_lazily(name, lambda: loaded, dict(zip(loaded.class_ids, loaded.class_names, strict=True)))


def load_split(source: str | Path, split: str, or_only: bool = True) -> Split:
    """A registered name; or a path, of which the named split is taken or, if `or_only`, the only one."""
    if is_registered(source):
        return load_registered(str(source))
    return _pick(_read_and_report(source), split, source, or_only)


def load_train_and_val(train: str | Path, val: str | Path | None, rule: HoldOut = hold_out) -> tuple[Split, Split]:
    """Without `val`: NAME_val for NAME_train, the val split under a path, or else a part of train that is held out."""
    train_split, val_split = load_as_given(train, val)
    if val_split is None:
        return rule(train_split)
    return _kept_apart(train_split, val_split) if rule is hold_out else (train_split, val_split)


def load_as_given(train: str | Path, val: str | Path | None) -> tuple[Split, Split | None]:
    """Train and val as their owner divided them. Each must have a box."""
    val_split = None
    if val := val or registered_val(train):
        train_split, val_split = load_split(train, "train"), load_split(val, "val")
    elif is_registered(train):
        train_split = load_split(train, "train")
    else:
        dataset = _read_and_report(train)
        train_split = _pick(dataset, "train", train, or_only=True)
        if "val" in dataset.splits and len(dataset.splits) > 1:
            val_split = _pick(dataset, "val", train, or_only=False)
    for split in filter(None, (train_split, val_split)):
        if not any(record.object_count for record in split.records):
            crowd = any(record.crowd.any() for record in split.records)
            cause = " (every box has `iscrowd` set, which marks a region)" if crowd else _first_problem(split.origin)
            raise InputError(f"{split.name}: no image has a box{cause}")
    return train_split, val_split


def _kept_apart(train: Split, val: Split) -> tuple[Split, Split]:
    """Takes the copies of val's images out of train. If that is all of train, a part of it is held out instead."""
    in_train = train.fingerprints
    shared = np.isin(in_train, val.fingerprints)
    if shared.all() and len(set(in_train)) > 1:
        logger.warning(f"Every image of {train.name} is in {val.name} too, so a part of it is held out instead.")
        return hold_out(train)
    if shared.any() and not shared.all():
        logger.warning(f"{shared.sum():,} images of {train.name} are in {val.name} too, and are not trained on.")
        return divide(train, shared)[0], val
    return train, val


def load_val(train: str | Path, rule: HoldOut = hold_out) -> Split:
    """What a run on `train` validates on. A registered val split is read without its training images."""
    val = registered_val(train)
    return load_split(val, "val") if val else load_train_and_val(train, None, rule)[1]


def registered_val(train: str | Path) -> str | None:
    val = f"{train}".removesuffix("train") + "val"
    return val if is_registered(train) and is_registered(val) else None


def _read_and_report(path: str | Path) -> Dataset:
    if not Path(path).exists():
        raise InputError(f"{path}: no such file, folder or registered data set")
    dataset = read_dataset(path)
    logger.info(f"{path}: {dataset.format}. {dataset.ledger.totals}")
    if dataset.problems:
        kinds = ", ".join(f"{kind}: {count}" for kind, count in Counter(p.kind for p in dataset.problems).items())
        logger.warning(f"Problems in {path}, which `aqfnet inspect` lists in full ({kinds})")
        for problem in dataset.problems[:_PROBLEMS_SHOWN]:
            logger.warning(f"  {problem.message}")
    return dataset


def _pick(dataset: Dataset, name: str, path: str | Path, or_only: bool) -> Split:
    if name not in dataset.splits and not (or_only and len(dataset.splits) == 1):
        raise InputError(f"{path} has no {name} split; it has {', '.join(dataset.splits)}")
    split = dataset.splits.get(name, next(iter(dataset.splits.values()))).readable()
    if not split.records:
        raise InputError(f"{split.name}: no usable image{_first_problem(dataset)}")
    return replace(split, origin=dataset)


def _first_problem(dataset: Dataset | None) -> str:
    return f" ({dataset.problems[0].message})" if dataset and dataset.problems else ""

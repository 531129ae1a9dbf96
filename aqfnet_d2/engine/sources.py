"""The data that a config names, for our own loaders or for Detectron2's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from detectron2.config import instantiate
from detectron2.evaluation import DatasetEvaluators
from omegaconf import DictConfig, OmegaConf

from aqfnet_d2.data import TrainLoader
from aqfnet_d2.data.stock import StockLoader
from aqfnet_d2.datasets import catalog
from aqfnet_d2.datasets.holdout import HoldOut, hold_out
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.datasets.registry import from_dicts, registered_classes
from aqfnet_d2.engine.config_keys import is_call
from aqfnet_d2.engine.evaluation import evaluate
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet


def read_splits(data: DictConfig, divide: HoldOut = hold_out) -> tuple[Split, Split]:
    """Train and val, from the `dataloader` section."""
    if not is_call(data.train):
        if is_call(data.test):
            return catalog.load_split(data.train.dataset, "train"), read_val(data)
        return catalog.load_train_and_val(data.train.dataset, data.test.dataset, divide)
    val = read_val(data)
    return _stock_split(data.train, val), val


def read_val(data: DictConfig, divide: HoldOut = hold_out) -> Split:
    if is_call(data.test):
        return _stock_split(data.test, None)
    if data.test.dataset:
        return catalog.load_split(data.test.dataset, "val")
    if not is_call(data.train):
        return catalog.load_val(data.train.dataset, divide)
    if name := catalog.registered_val(_name_in(data.train)):
        return catalog.load_split(name, "val")
    raise InputError("nothing can be held out of a stock loader's images: set dataloader.test.dataset")


def build_loader(cfg: DictConfig, split: Split, model: AQFNet) -> TrainLoader | StockLoader:
    config = cfg.dataloader.train
    if is_call(config):
        return StockLoader(_instantiate(config), model.training_batch, config.get("total_batch_size", 1))
    options = {key: instantiate(value) for key, value in config.items() if key != "dataset"}
    return TrainLoader(records=split.records, framing=model.framing, seed=cfg.train.seed, **options)


def build_evaluation(data: DictConfig, model: AQFNet) -> Callable[..., Any]:
    """Takes the split to score."""
    evaluator = _instantiate(data.evaluator)
    if evaluator is not None and not hasattr(evaluator, "process"):
        evaluator = DatasetEvaluators(list(evaluator))
    options = {"loader": _instantiate(data.test)} if is_call(data.test) else {"batch_size": data.test.batch_size}
    return lambda split: evaluate(model, split, evaluator=evaluator, **options)


def _stock_split(loader: DictConfig, classes_from: Split | None) -> Split:
    records, name = from_dicts(_instantiate(loader.dataset)), _name_in(loader)
    if name:
        return Split(name, "Detectron2", *registered_classes(name), records)
    if classes_from is None:
        raise InputError("dataloader.test.dataset needs `names`: a registered data set, which has the classes")
    return Split("dataloader.train", "Detectron2", classes_from.class_names, classes_from.class_ids, records)


def _name_in(loader: DictConfig) -> str:
    names = OmegaConf.select(loader, "dataset.names") or OmegaConf.select(loader, "dataset.name") or ""
    return names if isinstance(names, str) else names[0]


def _instantiate(config: Any) -> Any:
    with _numpy_as_detectron2_expects():
        return instantiate(config)


@contextmanager
def _numpy_as_detectron2_expects() -> Iterator[None]:
    """Release 0.6's `get_detection_dataset_dicts` uses `np.int`, which NumPy has dropped."""
    vars(np)["int"] = int
    try:
        yield
    finally:
        vars(np).pop("int", None)

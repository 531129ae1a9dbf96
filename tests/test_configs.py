import numpy as np
import pytest
import torch
from detectron2.config import instantiate
from helpers import ROOT, random_images, random_targets

from aqfnet_d2.components import describe
from aqfnet_d2.data import Moment
from aqfnet_d2.datasets.catalog import registered_val
from aqfnet_d2.engine import load_config
from aqfnet_d2.engine.parts import build_step

CONFIGS = sorted(
    path for path in (ROOT / "configs").rglob("*.py") if path.parent.name != "common" and "stock" not in path.name
)


def named(path):
    return str(path.relative_to(ROOT / "configs"))


@pytest.mark.parametrize("path", [p for p in CONFIGS if p.parent.name not in ("codrone", "pvdv")], ids=named)
def test_every_config_takes_a_training_step(path):
    cfg = load_config(path, ["model.input_size=64", "train.device=cpu", "train.precision=fp32"])
    model = instantiate(cfg.model)
    step = build_step(cfg, model, steps=1)
    figures = step(random_images(2), random_targets([3, 12]), 1.0, np.random.default_rng(0))
    assert all(value.isfinite() for value in figures.values()) and step.guard.skipped == 0
    assert describe(model)["component"] == "AQFNet"
    assert (
        instantiate(cfg.dataloader.train.augmentation) and instantiate(cfg.lr_multiplier)(Moment(10**6, 0.99, 80)) > 0
    )


@pytest.mark.parametrize("path", [p for p in CONFIGS if p.parent.name in ("codrone", "pvdv")], ids=named)
def test_the_other_data_sets_change_only_the_data(path):
    cfg, visdrone = load_config(path), load_config(f"visdrone/{path.name}")
    assert registered_val(cfg.dataloader.train.dataset) == f"{path.parent.name}_val"
    visdrone.model.decoder.num_classes = {"codrone": 12, "pvdv": 4}[path.parent.name]
    assert cfg.model == visdrone.model and cfg.optimizer == visdrone.optimizer


def test_no_two_ablations_are_the_same_model():
    models = [repr(load_config(path).model) for path in CONFIGS if path.parent.name == "ablations"]
    assert len(set(models)) == len(models) == 17


def test_random_allocation_draws_from_all_four_budgets():
    adaptive = instantiate(load_config("ablations/allocation_random.py").model.adaptive)
    torch.manual_seed(0)
    counts = adaptive.query_counts(torch.ones(40, 4))
    assert set(counts.tolist()) == {300, 330, 360, 400}


@pytest.mark.parametrize("epochs", [80, 12])
def test_the_papers_schedules_follow_the_length(epochs):
    cfg = load_config("visdrone/aqfnet_m.py", [f"train.epochs={epochs}"])
    schedule, augmentation = instantiate(cfg.lr_multiplier), instantiate(cfg.dataloader.train.augmentation)
    moments = [Moment(10**4, epoch / 80, epochs) for epoch in (40, 56, 71.9, 72)]
    assert [schedule(moment) for moment in moments] == pytest.approx([1, 0.75, 0.5, 0.5], abs=1e-4)
    assert [augmentation.is_strong(moment) for moment in moments] == [True, True, True, False]

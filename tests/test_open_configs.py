"""Stock parts in each slot of our configs, and our model under the stock training script."""

import gc
import json
import pickle
import re
import subprocess
import sys

import cloudpickle
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import LazyConfig, instantiate
from detectron2.engine import SimpleTrainer, hooks
from helpers import QUICK_CONFIG, ROOT, TINY_CONFIG, error_of, random_picture

from aqfnet_d2 import InputError, Predictor, component, register_dataset
from aqfnet_d2.engine import load_config, main
from aqfnet_d2.engine.initialise import initialise
from aqfnet_d2.engine.parts import build_model

HEADER = """
import torch
from detectron2 import data, engine, evaluation, modeling, solver
from detectron2.config import LazyCall as L
from detectron2.data import samplers, transforms as T
from fvcore.common.param_scheduler import MultiStepParamScheduler
train.epochs = 1
"""
PARTS = {
    "loader": """
dataloader.train = L(data.build_detection_train_loader)(
    dataset=L(data.get_detection_dataset_dicts)(names="open_train"),
    sampler=L(samplers.TrainingSampler)(size=8),
    mapper=L(data.DatasetMapper)(
        is_train=True, augmentations=[L(T.ResizeShortestEdge)(short_edge_length=[60, 100])], image_format="BGR"
    ),
    total_batch_size=4,
)
dataloader.test = L(data.build_detection_test_loader)(
    dataset=L(data.get_detection_dataset_dicts)(names="open_val", filter_empty=False),
    mapper=L(data.DatasetMapper)(is_train=False, augmentations=[], image_format="BGR"),
)""",
    "augmentation": "dataloader.train.augmentations = [L(T.RandomRotation)(angle=[-10, 10])]",
    "scheduler": "lr_multiplier = L(MultiStepParamScheduler)(values=[1.0, 0.125], milestones=[1, 3])",
    "optimiser": """
groups = L(solver.get_default_optimizer_params)(weight_decay_norm=0)
optimizer = L(torch.optim.SGD)(params=groups, lr=1e-3, momentum=0.9)""",
    "evaluator": """
dataloader.evaluator = L(evaluation.COCOEvaluator)(dataset_name="open_val", output_dir="${train.output_dir}")
train.best_metric = "bbox/AP50"
""",
    "evaluators": """
dataloader.evaluator = [L(evaluation.COCOEvaluator)(dataset_name="open_val", output_dir="${train.output_dir}")]""",
    "hook": """
class Mark(engine.HookBase):
    def after_step(self):
        self.trainer.storage.put_scalar("groups", len(self.trainer.optimizer.param_groups))
train.hooks = [L(Mark)()]""",
    "max_iter": "train.max_iter = 5",
    "ResNet": """
model.backbone.bottom_up = L(modeling.ResNet)(
    stem=L(modeling.backbone.BasicStem)(norm="BN"),
    stages=L(modeling.ResNet.make_default_stages)(depth=18, norm="BN"),
    out_features=["res3", "res4", "res5"][: len(model.decoder.points)],
)""",
    "own Backbone": """
class Strides(modeling.Backbone):
    def __init__(self, width):
        super().__init__()
        self._out_feature_strides = {"a": 8, "b": 16, "c": 32}
        self._out_features, self._out_feature_channels = list("abc"), dict.fromkeys("abc", width)
        self.convs = torch.nn.ModuleList(torch.nn.Conv2d(3, width, side, side) for side in (8, 16, 32))

    def forward(self, images):
        return {name: conv(images) for name, conv in zip("abc", self.convs)}
model.backbone.bottom_up = L(Strides)(width=24)""",
}
TOGETHER = ["loader", "scheduler", "optimiser", "evaluators", "hook", "max_iter", "ResNet"]


@pytest.fixture(scope="module", autouse=True)
def registered(scenes):
    for split in ("train", "val"):
        register_dataset(f"open_{split}", scenes)


def write_config(folder, base, *parts):
    text = f"{base.read_text()}{HEADER}dataloader.train.dataset = 'open_train'\n"
    text += f"train.output_dir = {str(folder / 'run')!r}\n"
    (folder / "lab.py").write_text(text + "\n".join(parts))
    return str(folder / "lab.py")


@pytest.mark.parametrize(
    ("base", "names"),
    [*((TINY_CONFIG, [name]) for name in PARTS), (TINY_CONFIG, TOGETHER), (QUICK_CONFIG, TOGETHER)],
    ids=[*PARTS, "together", "together, in our model"],
)
def test_stock_parts_train_and_leave_a_checkpoint_that_opens(tmp_path, base, names):
    config = write_config(tmp_path, base, *(PARTS[name] for name in names))
    main(["--config-file", config])
    gc.collect()  # A class that the config defines must outlive its run.
    assert len(Predictor(tmp_path / "run" / "model_final.pth", 0)(random_picture())["instances"]) > 0
    last = json.loads((tmp_path / "run" / "metrics.json").read_text().splitlines()[-1])
    assert (last["iteration"] == 4) == ("max_iter" in names)
    assert last["skipped_steps"] == 0 and ("groups" in last) == ("hook" in names)
    assert (last["lr"] == pytest.approx(1.25e-4)) == ("scheduler" in names)
    if {"evaluator", "evaluators"} & set(names):
        assert last["bbox/AP50"] == pytest.approx(last["coco_100/AP50"], abs=0.01)


def test_the_stock_trainers_checkpoint_opens_in_predictor(tmp_path):
    """As tools/lazyconfig_train_net.py puts the config together."""
    changes = ["dataloader.train.dataset.names=open_train", "dataloader.train.num_workers=0", "model.input_size=64"]
    changes += ["model.decoder.num_classes=4", "model.backbone.bottom_up.name=test_resnet", "model.decoder.layers=1"]
    cfg = LazyConfig.apply_overrides(LazyConfig.load(str(ROOT / "configs" / "stock_trainer.py")), changes)
    cfg.optimizer.params.model = model = instantiate(cfg.model)
    trainer = SimpleTrainer(model, instantiate(cfg.dataloader.train), instantiate(cfg.optimizer))
    saver = hooks.PeriodicCheckpointer(
        DetectionCheckpointer(model, str(tmp_path), trainer=trainer), **cfg.train.checkpointer
    )
    trainer.register_hooks([hooks.LRScheduler(scheduler=instantiate(cfg.lr_multiplier)), saver])
    trainer.train(0, 2)
    assert Predictor(tmp_path / "model_final.pth").class_names[0] == "single hot spot"


def test_a_module_that_cannot_be_saved_is_refused_before_the_first_step(tmp_path):
    own = "class Own(torch.nn.Identity): ...\nmodel.backbone.attention = L(Own)()"
    assert "Own cannot go into a checkpoint" in error_of(
        main, "--config-file", write_config(tmp_path, TINY_CONFIG, own)
    )
    assert not (tmp_path / "run" / "metrics.json").exists()


def test_the_guides_code_trains_and_its_checkpoint_opens_in_a_command_that_imports_it(scenes, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "labs.md").read_text(), re.DOTALL)
    changes = [block for block in blocks if "RetinaNet" not in block and "from .." not in block]
    config = write_config(tmp_path, TINY_CONFIG, *(block.replace("visdrone_", "open_") for block in changes))
    main(["--config-file", config, "train.max_iter=2"])
    assert len(changes) == 4 and "loss_compact" in (tmp_path / "run" / "metrics.json").read_text()
    command = [sys.executable, "-m", "aqfnet_d2.cli", "predict", "--weights", tmp_path / "run" / "model_final.pth"]
    subprocess.run([*command, scenes / "val", "--out", tmp_path / "out", "--import", config], check=True)

    scope = {}
    exec(next(block for block in blocks if "RetinaNet" in block), scope)
    assert len(instantiate(scope["detector"]).eval()([{"image": torch.zeros(3, 64, 64)}])) == 1


def test_a_configs_own_component_reaches_another_process_after_compiling():
    torch.compile(torch.nn.ReLU(), backend="eager")(torch.zeros(1))
    own = component(type("WithoutArguments", (torch.nn.Module,), {}))
    script = "import pickle, sys, aqfnet_d2.components as c; print(c.describe(pickle.load(sys.stdin.buffer)()))"
    result = subprocess.run([sys.executable, "-c", script], input=cloudpickle.dumps(own), capture_output=True)
    assert result.stdout == b"{'component': 'WithoutArguments'}\n"


def test_detectron2s_resnet_starts_from_its_own_kind_of_weights_file(tmp_path):
    cfg = load_config(write_config(tmp_path, TINY_CONFIG, PARTS["ResNet"]))
    source, model = (build_model(cfg, ["a"], [1]) for _ in range(2))
    tensors = {key: value.numpy() for key, value in source.detector.backbone.bottom_up.state_dict().items()}
    for name, kept in (("whole", tensors), ("part", dict(list(tensors.items())[:6]))):
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps({"model": kept, "__author__": "a lab"}))
    with pytest.raises(InputError, match="has nothing for res2"):
        initialise(build_model(cfg, ["a"], [1]), str(tmp_path / "part.pkl"))
    initialise(model, str(tmp_path / "whole.pkl"))
    torch.testing.assert_close(*(each.detector.backbone.bottom_up.state_dict() for each in (model, source)))

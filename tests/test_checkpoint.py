import functools
import json
import pathlib

import numpy as np
import pytest
import torch
from helpers import random_picture, tiny_model

from aqfnet_d2 import InputError, Predictor, component, save_model
from aqfnet_d2.components import describe, rebuild


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return pathlib.Path.touch, (self.path,)


def rewritten(weights, path, change):
    content = torch.load(weights, weights_only=True)
    change(content)
    torch.save(content, path)
    return path


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "text"])
def test_a_damaged_checkpoint_is_named(weights, tmp_path, damage):
    content = weights.read_bytes()
    middle = len(content) // 2
    flipped = content[:middle] + bytes(b ^ 1 for b in content[middle : middle + 400]) + content[middle + 400 :]
    (path := tmp_path / "x.pth").write_bytes(
        {"cut": content[:middle], "flipped": flipped, "text": b"hi"}.get(damage, b"")
    )
    with pytest.raises(InputError, match=f"{path}: damaged"):
        Predictor(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("architecture"), "not an aqfnet-d2 checkpoint"),
        (lambda c: c.update(format_version=99), "needs a newer aqfnet-d2"),
        (lambda c: c["model"].pop("detector.decoder.position.first.bias"), "position.first.bias is missing"),
        (lambda c: c["architecture"]["decoder"].update(component="os.getcwd"), "unknown component 'os.getcwd'"),
        (lambda c: c["model"]["detector.decoder.position.first.bias"].fill_(torch.nan), "weights are not finite"),
        (lambda c: c["architecture"]["decoder"].update(num_classes=10**8), "far larger than its weights"),
        (lambda c: c["architecture"].update(adaptive={"component": "class", "name": "os.system"}), "unknown component"),
        (lambda c: c["architecture"].update(adaptive={"_target_": "os.getcwd"}), "names code to run"),
    ],
)
def test_a_checkpoint_that_is_not_ours_is_refused(weights, tmp_path, change, message):
    with pytest.raises(InputError, match=f"x.pth.*{message}"):
        Predictor(rewritten(weights, tmp_path / "x.pth", change))


def test_loading_runs_no_pickled_code(weights, tmp_path):
    path = rewritten(weights, tmp_path / "x.pth", lambda c: c.update(extra=TouchesAFile(tmp_path / "ran")))
    with pytest.raises(InputError, match="only tensors and plain data"):
        Predictor(path)
    assert not (tmp_path / "ran").exists()


def test_a_labs_own_module_is_saved_and_rebuilt_once_it_is_a_component(tmp_path):
    class Gain(torch.nn.Module):
        def __init__(self, *, factor=2.0):
            super().__init__()
            self.factor = factor

        def forward(self, x):
            return x * self.factor

    def save():
        model = tiny_model()
        backbone = type(model.detector.backbone)(**model.detector.backbone.arguments | {"attention": Gain(factor=3.0)})
        save_model(type(model)(**model.arguments | {"backbone": backbone}), tmp_path / "own.pth")

    with pytest.raises(InputError, match="Gain cannot go into a checkpoint"):
        save()
    component(Gain)
    save()
    predictor = Predictor(tmp_path / "own.pth", threshold=0)
    assert len(predictor(random_picture())["instances"]) >= 20
    assert torch.load(tmp_path / "own.pth")["architecture"]["backbone"]["attention"] == {
        "component": "Gain",
        "factor": 3.0,
    }


def test_classes_and_keyword_arguments_are_saved_and_anything_else_is_refused():
    @component
    class Flexible(torch.nn.Module):
        def __init__(self, act=torch.nn.GELU, **options):
            super().__init__()
            self.act, self.options = act(), options

    norm = functools.partial(torch.nn.LayerNorm, eps=0.1)
    again = rebuild(json.loads(json.dumps(describe(Flexible(depth=3, norm=norm)))))
    assert isinstance(again.act, torch.nn.GELU) and again.options["depth"] == 3 and again.options["norm"](4).eps == 0.1
    for argument in (lambda: None, np.ones(2), pathlib.Path()):
        with pytest.raises(InputError, match="cannot go into a checkpoint"):
            describe(Flexible(extra=argument))


def test_two_components_cannot_share_a_name():
    with pytest.raises(InputError, match="two components are named LREA"):
        component(type("LREA", (torch.nn.Module,), {}))

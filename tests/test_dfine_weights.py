import json
import runpy
import shutil
import subprocess
import sys

import cv2
import pytest
import timm
import torch
from detectron2.config import instantiate
from helpers import set_distance, shared, tiny_model
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf

from aqfnet_d2 import InputError, Predictor
from aqfnet_d2.checkpoint import hub, read_weights
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.engine import load_config
from aqfnet_d2.engine.defaults import starting_config
from aqfnet_d2.engine.initialise import initialise


def real_picture(height, width):
    file = sorted(shared("data/visdrone-mini/VisDrone2019-DET-val/images").iterdir())[0]
    return cv2.resize(cv2.imread(str(file)), (width, height), interpolation=cv2.INTER_AREA)


def as_tensor(picture):
    return torch.from_numpy(picture).permute(2, 0, 1).flip(0)[None]


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    """For each size, the `transformers` model with random weights, and the folder that it saved itself to."""
    tools, models = runpy.run_path(str(shared("tools/reference_dfine.py"))), {}
    for size in "sm":
        torch.manual_seed(0)
        model = tools["randomise"](tools["build"](size), as_tensor(real_picture(640, 640)) / 255)
        model.save_pretrained(folder := tmp_path_factory.mktemp(f"dfine_{size}"))
        models[size] = model, folder
    return models


@pytest.fixture
def folder(references, tmp_path):
    return shutil.copytree(references["s"][1], tmp_path / "dfine")


@pytest.mark.parametrize("size", ["s", "m"])
@pytest.mark.parametrize("shape", [(640, 640), (384, 672)])
@torch.no_grad()
def test_plain_dfine_gives_the_boxes_and_scores_of_transformers(references, size, shape):
    (reference, folder), picture = references[size], real_picture(*shape)
    theirs = reference(pixel_values=as_tensor(picture) / 255)
    ours = load_model(read_weights(folder)).detector(as_tensor(picture)).ordinary
    expected = torch.cat([theirs.logits.sigmoid(), theirs.pred_boxes], -1)[0]
    assert set_distance(torch.cat([ours.logits.sigmoid(), ours.boxes], -1)[0, 0], expected) < 1e-4

    found = Predictor(folder, threshold=0, input_size=shape)(picture)["instances"]
    torch.testing.assert_close(found.scores, expected[:, :10].amax(1).sort(descending=True).values, atol=1e-4, rtol=0)


def test_it_loads_without_transformers(folder):
    script = "import sys; sys.modules['transformers'] = None; import aqfnet_d2; "
    script += "print(aqfnet_d2.Predictor('.').class_names[3])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=folder)
    assert (result.stdout, result.stderr) == ("LABEL_3\n", "")


def test_a_hub_name_is_downloaded_and_is_the_default_start(folder, monkeypatch):
    asked = []
    monkeypatch.setattr(hub, "hf_hub_download", lambda name, file: asked.append(name) or folder / file)
    assert Predictor("ustc-community/dfine-small-obj2coco").threshold == 0.5
    cfg = starting_config("s", None, "n")
    assert set(asked) == {cfg.train.init_checkpoint} == {"ustc-community/dfine-small-obj2coco"}
    assert cfg.model.backbone.bottom_up.name == "hgnetv2_b0" and cfg.model.backbone.fusion_width == 64
    with pytest.raises(InputError, match="is D-FINE-S, which cannot start --model m"):
        starting_config("m", str(folder), "n")


def test_older_key_names_and_missing_counters_are_accepted(folder):
    expected = read_weights(folder).weights
    tensors = load_file(folder / "model.safetensors")
    older = {
        key.replace("model.decoder.class_embed", "class_embed").replace("model.decoder.bbox_embed", "bbox_embed"): value
        for key, value in tensors.items()
        if "num_batches" not in key
    }
    save_file(older, folder / "older.safetensors")
    (folder / "older.safetensors").replace(folder / "model.safetensors")
    loaded = load_model(read_weights(folder)).state_dict()
    assert all(torch.equal(loaded[key], value) for key, value in expected.items() if "num_batches" not in key)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder_hidden_dim": 128}, "is D-FINE-N"),
        ({"backbone_config": {"stage_out_channels": [2048], "stem_channels": [3, 32, 48]}}, "is D-FINE-L"),
        ({"backbone_config": {"stem_channels": [3, 32, 64]}, "encoder_hidden_dim": 384}, "is D-FINE-X"),
        ({"reg_scale": 8.0}, "reg_scale is 8.0"),
        ({"model_type": "rt_detr"}, "not D-FINE"),
    ],
)
def test_other_models_are_refused_by_name(folder, change, message):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        Predictor(folder)


def test_it_starts_an_aqfnet_and_the_log_says_what_changed(folder, caplog):
    model = instantiate(load_config("visdrone/aqfnet_s.py").model)
    initialise(model, str(folder))
    assert "Dropped: backbone.attention. Fresh: adaptive, backbone.attention, backbone.context." in caplog.text
    assert "Reset: decoder.class_heads.0" in caplog.text
    own = model.state_dict()
    carried = [k for k in read_weights(folder).weights if "class_" not in k and "backbone.attention" not in k]
    assert all(torch.equal(own[key], value) for key, value in read_weights(folder).weights.items() if key in carried)
    with pytest.raises(InputError, match="does not fit the model"):
        initialise(instantiate(load_config("visdrone/aqfnet_m.py").model), str(folder))


def test_a_timm_folder_starts_the_backbone(tmp_path):
    classifier = timm.create_model("hgnetv2_b0", num_classes=7).eval()
    for parameter in classifier.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    save_for_hf(classifier, tmp_path, safe_serialization=True)
    model, x = tiny_model("model.backbone.bottom_up.name=hgnetv2_b0").eval(), torch.randn(1, 3, 64, 64)
    initialise(model, str(tmp_path))
    torch.testing.assert_close(
        model.detector.backbone.bottom_up(x)["c5"], classifier.forward_features(x), atol=1e-4, rtol=1e-4
    )
    with pytest.raises(InputError, match="holds a hgnetv2_b0"):
        initialise(tiny_model(), str(tmp_path))

"""Small models, batches and data sets that the tests share."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
from detectron2.structures import Boxes, Instances
from PIL import Image

from aqfnet_d2.datasets.records import Record
from aqfnet_d2.engine import load_config
from aqfnet_d2.engine.parts import build_model
from aqfnet_d2.modeling.structures import Targets

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
TINY_CONFIG = ROOT / "tests" / "tiny_config.py"
QUICK_CONFIG = ROOT / "tests" / "tiny_quick_config.py"


def shared(path):
    """A real file that is kept beside the checkout. The test is skipped without it."""
    if not (SHARED / path).exists():
        pytest.skip(f"needs {SHARED / path}")
    return SHARED / path


def tiny_model(*overrides, classes=("a", "b", "c"), seed=0, config=TINY_CONFIG):
    torch.manual_seed(seed)
    return build_model(load_config(config, overrides), list(classes), list(range(1, len(classes) + 1)))


@torch.no_grad()
def stirred(model):
    """Weights under which every part matters: many start at zero."""
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.detector.train()(random_images(8, *model.input_size))
    return model.eval()


def random_images(count, height=64, width=64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    coarse = torch.rand(count, 3, height // 4, width // 4, generator=generator)
    gain = torch.rand(count, 3, 1, 1, generator=generator) * 200 + 55
    return (torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear") * gain).to(torch.uint8)


def random_picture(height=64, width=64, seed=0):
    return random_images(1, height, width, seed)[0].permute(1, 2, 0).contiguous().numpy()


def random_targets(counts, classes=3, seed=0):
    rng, total = np.random.default_rng(seed), sum(counts)
    boxes = np.hstack([rng.uniform(0.15, 0.85, (total, 2)), rng.uniform(0.02, 0.3, (total, 2))])
    return Targets(boxes.astype(np.float32), rng.integers(classes, size=total), np.array(counts))


def training_input(boxes, classes, seed=0):
    gt = {"gt_boxes": Boxes(torch.tensor(boxes).reshape(-1, 4)), "gt_classes": torch.tensor(classes, dtype=torch.int64)}
    return {"image": random_images(1, seed=seed)[0], "instances": Instances((64, 64), **gt)}


def rows_of(instances):
    height, width = instances.image_size
    boxes = instances.pred_boxes.tensor / torch.tensor([width, height] * 2)
    return torch.cat([boxes, instances.scores[:, None], instances.pred_classes[:, None]], 1)


def set_distance(first, second):
    """The largest gap from a row to its nearest in the other set. Near-ties may reorder rows."""
    assert first.shape == second.shape
    gaps = torch.cdist(first, second, p=float("inf"))
    return max(gaps.amin(0).max().item(), gaps.amin(1).max().item())


def xyxy(boxes):
    boxes = np.array(boxes, dtype=np.float64).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def make_record(boxes, classes, ignored=(), crowd=None, image_id=0, size=(1000, 1000)):
    """Boxes are x, y, w, h."""
    areas = np.array(boxes, dtype=np.float64).reshape(-1, 4)[:, 2:].prod(1)
    crowd = np.zeros(len(areas), bool) if crowd is None else np.array(crowd, bool)
    return Record(f"{image_id}.jpg", image_id, *size, xyxy(boxes), np.array(classes, int), areas, crowd, xyxy(ignored))


def write_image(path, width=100, height=80, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(random_picture(height, width, seed)).save(path, **options)
    return path


def write_raster(path, bands, meanings=None, **options):
    """`bands` is (count, H, W)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **options) as dataset,
    ):
        if meanings:
            dataset.colorinterp = [rasterio.enums.ColorInterp[meaning] for meaning in meanings]
        dataset.write(bands)
    return path


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_coco(folder, categories, labels, name="labels.json"):
    """`categories` maps ids to names. `labels` has a list of (category id, [x, y, w, h]) for each 100×80 image."""
    images, annotations = [], []
    for index, objects in enumerate(labels):
        write_image(folder / f"{index}.png", seed=index)
        images.append({"id": index + 10, "file_name": f"{index}.png", "width": 100, "height": 80})
        annotations += [{"image_id": index + 10, "category_id": category, "bbox": box} for category, box in objects]
    listed = [{"id": key, "name": value} for key, value in categories.items()]
    return write_text(folder / name, json.dumps({"images": images, "annotations": annotations, "categories": listed}))


def labels_of(split, digits=2):
    """File stem to [(class name, box)]."""
    return {
        Path(r.file_name).stem: [
            (split.class_names[c], b) for c, b in zip(r.classes, r.boxes.round(digits).tolist(), strict=True)
        ]
        for r in split.records
    }


def error_of(function, *arguments):
    """The one line with which a command ends."""
    with pytest.raises(SystemExit) as stop:
        function([str(argument) for argument in arguments])
    message = stop.value.code
    assert isinstance(message, str) and message.startswith("error: ") and "\n" not in message
    return message

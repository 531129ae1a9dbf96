"""Our own model: the heat map's targets and loss, and the queries that come from its peaks."""

import numpy as np
import pytest
import torch
from helpers import QUICK_CONFIG, random_images, random_targets, rows_of, set_distance, tiny_model
from hypothesis import given
from hypothesis import strategies as st

from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.modeling.losses.heat_map_loss import draw_targets
from aqfnet_d2.modeling.structures import Targets
from aqfnet_d2.pictures import read_picture


@given(st.lists(st.integers(0, 12), min_size=1, max_size=3), st.integers(0, 1000))
def test_the_heat_is_the_highest_of_the_objects_gaussians(counts, seed):
    targets, grid = random_targets(counts, seed=seed), np.array([24, 16])
    drawn, expected = draw_targets(targets, 16, 24, 3), np.zeros((len(counts), 16, 24, 3))
    cells = np.stack(np.meshgrid(np.arange(24), np.arange(16)), 2)
    for image, box, kind in zip(np.repeat(range(len(counts)), counts), targets.boxes, targets.classes, strict=True):
        spread = (cells - np.floor(box[:2] * grid)) / np.maximum(box[2:] * grid / 6, 0.5)
        expected[image, :, :, kind] = np.maximum(expected[image, :, :, kind], np.exp(-0.5 * (spread**2).sum(2)))
    np.testing.assert_allclose(drawn.heat.view(expected.shape), expected, atol=0.05)  # The far tails are left out.
    assert ((drawn.heat.view(expected.shape) == 1).numpy() == (expected == 1)).all()
    taught = {tuple(box) for box in drawn.boxes[drawn.box_weights > 0].tolist()}
    assert taught <= {tuple(box) for box in targets.boxes.tolist()}
    assert drawn.box_weights.sum().item() == pytest.approx(len(taught), abs=1e-3)


def test_an_ignored_region_teaches_neither_the_map_nor_the_queries():
    model, none = tiny_model(config=QUICK_CONFIG).train(), random_targets([0, 0])
    outputs = model.detector(random_images(2))
    whole_first_image = none._replace(ignored=np.array([[0.0, 0, 1, 1]]), ignored_images=np.array([0]))
    losses = model.criterion(outputs, model.criterion.supervise(outputs, whole_first_image, None))
    gradients = torch.autograd.grad(sum(losses.values()), [outputs.heat_map.logits, outputs.ordinary.logits])
    for by_image in (gradients[0], gradients[1].transpose(0, 1)):
        assert not by_image[0].any() and by_image[1].any()


def test_an_object_that_no_query_is_near_stays_unmatched():
    model = tiny_model(config=QUICK_CONFIG).train()
    predictions = model.detector(random_images(1)).ordinary
    boxes = np.array([predictions.boxes[0, 0, 3].tolist(), [0.5, 0.5, 0.001, 0.001]], np.float32)
    matches = model.criterion.matcher(predictions, Targets(boxes, np.array([0, 0]), np.array([2])))
    assert matches[0, 0, 3] == 0 and 1 not in matches


def test_each_image_gets_its_own_count_and_the_same_result_in_any_batch(quick_run, scenes):
    model = load_model(read_checkpoint(quick_run / "model_best.pth"))
    images = torch.stack([torch.from_numpy(read_picture(f)).permute(2, 0, 1) for f in sorted(scenes.glob("val/*.jpg"))])
    with torch.no_grad():
        together = model.detector(images.flip(1)).ordinary
    assert len(set(together.active.sum(1).tolist())) > 1
    for index, result in enumerate(model([{"image": image} for image in images])):
        best = together.logits[0, index][together.active[index]].sigmoid().flatten().topk(len(result["instances"]))
        torch.testing.assert_close(result["instances"].scores, best.values, atol=1e-4, rtol=0)
        assert (
            set_distance(rows_of(result["instances"]), rows_of(model([{"image": images[index]}])[0]["instances"])) == 0
        )

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from detectron2.config import instantiate
from detectron2.data import transforms as T
from helpers import TINY_CONFIG, random_picture, write_coco
from hypothesis import given
from hypothesis import strategies as st

from aqfnet_d2.data import Moment, TrainLoader
from aqfnet_d2.data.cache import ImageCache
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.engine import load_config
from aqfnet_d2.modeling.boxes import to_corners
from aqfnet_d2.runtime.resize import Framing, resize_batch

RECIPE = load_config(TINY_CONFIG).dataloader.train.augmentation


def augmentation(**changes):
    return instantiate({**RECIPE, **changes})


def at(iteration):
    return Moment(iteration, iteration / 9, 3)


def loader_for(records, **options):
    options = {"framing": Framing((64, 96)), "seed": 0, "batch_size": 4, "augmentation": augmentation()} | options
    return TrainLoader(records=records, **options)


@given(st.integers(0, 10**6), st.integers(0, 240), st.integers(0, 140), st.sampled_from([None, 0.5, 1.0]))
def test_a_box_follows_its_pixels_through_any_augmentation(seed, x, y, scale):
    picture, canvas = np.zeros((200, 300, 3), np.uint8), np.zeros((192, 256, 3), np.uint8)
    picture[y : y + 60, x : x + 60] = 255
    box = np.array([[x, y, x + 60, y + 60]], float)
    moved, kept = augmentation(colour=0)(picture, box, np.ones(1), canvas, scale, True, np.random.default_rng(seed))
    rows, columns = np.nonzero(canvas[:, :, 0] > 127)
    if kept[0]:
        np.testing.assert_allclose(moved[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1)
    else:  # Its centre is outside, so what shows touches the canvas's edge.
        assert not len(rows) or 0 in (rows.min(), columns.min(), 191 - rows.max(), 255 - columns.max())


def test_after_the_switch_training_sees_the_pixels_that_prediction_sees():
    picture, canvas = random_picture(200, 300), np.zeros((64, 96, 3), np.uint8)
    augmentation(flip=0)(picture, np.zeros((0, 4)), np.zeros(0), canvas, None, False, np.random.default_rng(0))
    predicted_on = resize_batch([torch.from_numpy(picture).permute(2, 0, 1)], (64, 96), torch.device("cpu"), bgr=True)
    assert np.array_equal(canvas, predicted_on[0].permute(1, 2, 0))


def test_a_native_crop_keeps_the_objects_size_and_mostly_holds_one():
    picture, box, held = random_picture(600, 800), np.array([[700.0, 20, 712, 29]]), 0
    for seed in range(100):
        moved, kept = augmentation()(
            picture, box, np.ones(1), np.zeros((128, 128, 3), np.uint8), 1.0, False, np.random.default_rng(seed)
        )
        held += kept[0] and (moved[0, 2:] - moved[0, :2]).tolist() == [12, 9]
    assert 55 < held < 80


def test_colour_changes_the_picture_but_not_the_padding():
    picture, changed = np.full((50, 50, 3), (60, 120, 180), np.uint8), 0
    for seed in range(20):
        canvas, distort = np.zeros((64, 64, 3), np.uint8), augmentation(colour=1, zoom_out=1, crop=0, jitter=0)
        distort(picture, np.zeros((0, 4)), np.zeros(0), canvas, None, True, np.random.default_rng(seed))
        black, colour = np.unique(canvas.reshape(-1, 3), axis=0).tolist()
        changed += black == [0, 0, 0] and colour != [180, 120, 60]
    assert changed >= 17


def test_an_epoch_shows_each_image_once_empty_ones_too(tmp_path):
    file = write_coco(tmp_path, {1: "a"}, [[(1, [5 * k, 10, 4, 40]) for k in range(count)] for count in range(12)])
    loader = loader_for(load_split(file, "train").records, augmentation=augmentation(strong_epochs=0))
    epochs = [
        [count for step in steps for count in loader[at(step)].targets.counts] for steps in (range(3), range(3, 6))
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(12)) and epochs[0] != epochs[1]


def test_a_mosaics_boxes_lie_on_their_objects_in_all_four_quarters(tmp_path):
    (record,) = load_split(write_coco(tmp_path, {1: "a"}, [[(1, [40, 30, 12, 10])]]), "train").records
    picture = np.zeros((80, 100), np.uint8)
    picture[30:40, 40:52] = 255
    cv2.imwrite(record.file_name, picture)
    loader = loader_for(
        [record], framing=Framing((160, 256), 1.0), augmentation=augmentation(mosaic=1, strong_epochs=0)
    )
    images, targets, _ = loader[at(0)]
    assert targets.counts.tolist() == [4] * 4
    corners = (to_corners(torch.from_numpy(targets.boxes)) * torch.tensor([256, 160] * 2)).round().int().view(4, 4, 4)
    for image, boxes in zip(images, corners.tolist(), strict=True):
        assert all((image[0, y1:y2, x1:x2] == 255).sum() == 120 for x1, y1, x2, y2 in boxes)
        assert (image[0] == 255).sum() == 480 and len({(x // 128, y // 80) for x, y, _, _ in boxes}) == 4


def test_workers_fill_one_cache_that_stays_within_its_budget(scenes):
    records = load_split(scenes, "train").records
    cached, uncached = loader_for(records, cache_gb=250e-6, workers=2), loader_for(records, cache_gb=0)
    for step, batch in enumerate(cached.batches(map(at, range(6)), torch.device("cpu"))):
        assert torch.equal(batch.images, uncached[at(step)].images)
        assert np.array_equal(batch.targets.boxes, uncached[at(step)].targets.boxes)
    assert cached.cache.filled.sum() == 5 and cached.cache.pixels.nbytes == 5 * 128 * 128 * 3 <= 250_000


def test_a_set_far_larger_than_memory_takes_only_the_budget(scenes):
    records = load_split(scenes, "train").records * 100_000
    cache = ImageCache(records, 10**6)
    assert cache.pixels.nbytes <= 10**6 and np.array_equal(cache[0], cache[len(records) - 12])


def test_rare_classes_are_cropped_at_more_often(tmp_path):
    labels = [[(1, [10, 10, 8, 8])]] * 24 + [[(2, [70, 50, 8, 8])]]
    records = load_split(write_coco(tmp_path, {1: "common", 2: "rare"}, labels), "train").records

    def rare_share(power):
        sampling = augmentation(mosaic=1, strong_epochs=0, rare_classes=power)
        loader = loader_for(records, framing=Framing((64, 64), 1.0), augmentation=sampling, batch_size=25)
        return np.concatenate([loader[at(step)].targets.classes for step in range(4)]).mean()

    assert rare_share(0) < 0.08 and rare_share(1) > 0.3


def test_crowds_unlabelled_regions_and_cut_objects_become_ignored_regions(tmp_path):
    (record,) = load_split(
        write_coco(tmp_path, {1: "a"}, [[(1, [0, 0, 100, 20]), (1, [5, 30, 9, 9])]]), "train"
    ).records
    plain = augmentation(strong_epochs=0, flip=0)
    crowded = replace(record, crowd=np.array([False, True]), ignored=np.array([[50.0, 40, 100, 80]]))
    targets = loader_for([crowded], augmentation=plain, batch_size=1)[at(0)].targets
    np.testing.assert_allclose(targets.ignored, [[0.05, 30 / 80, 0.14, 39 / 80], [0.5, 0.5, 1, 1]])
    assert targets.counts.tolist() == [1] and targets.ignored_images.tolist() == [0, 0]
    cropped = loader_for([record], augmentation=plain, framing=Framing((96, 32), 1.0))[at(0)].targets
    # Every crop cuts the long box. It stays an object in those that hold its centre.
    kept, ignored = (cropped.boxes[:, 2] == 1).sum(), (cropped.ignored[:, 2] - cropped.ignored[:, 0] == 1).sum()
    assert kept + ignored == 4 and ignored


def test_a_stock_augmentation_moves_the_boxes_with_the_pixels_and_follows_the_seed(scenes):
    records, plain = load_split(scenes, "train").records, augmentation(strong_epochs=0)
    upright = loader_for(records, augmentation=plain)[at(0)]
    upturned = loader_for(records, augmentation=plain, augmentations=[T.RandomFlip(1, horizontal=False, vertical=True)])
    assert torch.equal(upturned[at(0)].images, upright.images.flip(2))
    np.testing.assert_allclose(upturned[at(0)].targets.boxes[:, 1], 1 - upright.targets.boxes[:, 1], atol=1e-6)
    brightened = loader_for(records, augmentations=[T.RandomBrightness(0.5, 1.5)])
    assert torch.equal(brightened[at(1)].images, brightened[at(1)].images)


def test_workers_fit_a_containers_shared_memory(scenes, monkeypatch):
    monkeypatch.setattr("aqfnet_d2.data.loader.core_count", lambda: 16)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=64 * 2**20))
    loader = loader_for(load_split(scenes, "train").records, framing=Framing((640, 640)), batch_size=8)
    assert loader._workers_that_fit() == 2

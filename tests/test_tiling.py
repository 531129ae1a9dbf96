import cv2
import numpy as np
import pytest
from helpers import random_picture, write_raster, xyxy
from hypothesis import given
from hypothesis import strategies as st

from aqfnet_d2 import Predictor
from aqfnet_d2.boxes import box_areas, find_overlaps
from aqfnet_d2.deploy.tiling import OVERLAP, merge_tiles, tile_windows
from aqfnet_d2.detections import Detections
from aqfnet_d2.pictures import read_picture


def seen_through_tiles(objects, height, width, jitter=0.0):
    """What a detector that finds every visible part of every object would give, merged."""
    windows, rng, found = tile_windows(height, width, (200, 200)), np.random.default_rng(0), []
    for window in windows.reshape(-1, 4):
        limits = np.tile(window[:2], 2), np.tile(window[2:], 2)
        parts = objects.clip(*limits)
        parts = parts[box_areas(parts) > 0]
        parts = (parts + rng.uniform(-jitter, jitter, parts.shape)).clip(*limits)
        found.append(Detections(parts, rng.uniform(0.5, 1, len(parts)), np.zeros(len(parts), int)))
    return merge_tiles(found, windows)


def assert_one_box_each(merged, objects, iou=0.99):
    pairs = find_overlaps([merged.boxes], [objects], iou)
    assert len(merged.boxes) == len(objects) == len(set(pairs.second))


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(32, 900), st.integers(32, 900))
def test_tiles_cover_the_frame_with_their_overlap(height, width, tile_height, tile_width):
    windows = tile_windows(height, width, (tile_height, tile_width))
    assert windows[0, 0, :2].tolist() == [0, 0]
    assert windows[-1, -1, 2:].tolist() == [max(width, tile_width), max(height, tile_height)]
    assert (windows[:, :-1, 2] - windows[:, 1:, 0] >= OVERLAP * tile_width - 1).all()
    assert (windows[:-1, :, 3] - windows[1:, :, 1] >= OVERLAP * tile_height - 1).all()


@given(st.integers(0, 300), st.integers(0, 300), st.integers(6, 220), st.integers(6, 220))
def test_an_object_of_any_size_anywhere_is_one_box(x, y, width, height):
    objects = xyxy([[x, y, width, height]])
    assert_one_box_each(seen_through_tiles(objects, 520, 520), objects, iou=0.6)


@given(st.integers(140, 210), st.integers(140, 210))
def test_touching_objects_on_a_seam_stay_apart(x, y):
    objects = xyxy([[x, y, 14, 14], [x + 14, y, 14, 14], [x, y + 14, 14, 14]])
    assert_one_box_each(seen_through_tiles(objects, 360, 360, jitter=0.5), objects, iou=0.7)


def test_an_object_that_each_tile_boxes_twice_is_one_box():
    twice = xyxy([[170, 20, 14, 14], [171, 20, 14, 14]])
    assert_one_box_each(seen_through_tiles(twice, 200, 360), twice[:1], iou=0.8)


def test_10000_boxes():
    objects = xyxy([[21 * column, 21 * row, 15, 15] for row in range(100) for column in range(100)])
    assert_one_box_each(seen_through_tiles(objects, 2100, 2100, jitter=0.5), objects, iou=0.7)


@pytest.mark.parametrize(("size", "tiles"), [((40, 50), 1), ((128, 128), 1), ((300, 128), 3), ((50, 400), 4)])
def test_a_given_tile_size_cuts_what_is_larger(finished_run, size, tiles):
    predictor, calls = Predictor(finished_run / "model_final.pth", threshold=0, tile=128), []
    run = predictor.runtime.run
    predictor.runtime = predictor.runtime._replace(run=lambda images: calls.append(len(images)) or run(images))
    instances = predictor(random_picture(*size))["instances"]
    assert sum(calls) == tiles and instances.image_size == size
    assert instances.pred_boxes.inside_box((size[0] + 1, size[1] + 1)).all() and instances.pred_boxes.nonempty().all()


def test_an_enlarged_frame_is_reduced_and_a_wider_one_of_the_same_size_is_tiled(quick_run, scenes, caplog):
    predictor = Predictor(quick_run / "model_best.pth", 0.4, runtime="pytorch")
    scene = max(
        (read_picture(file) for file in sorted((scenes / "train").glob("*.jpg"))),
        key=lambda p: len(predictor(p)["instances"]),
    )
    plain = predictor(scene)["instances"].pred_boxes.tensor.numpy()
    frames = [cv2.resize(scene, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), np.tile(scene, (4, 4, 1))]
    enlarged, wider = (result["instances"].pred_boxes.tensor.numpy() for result in predictor(frames))
    assert len(find_overlaps([enlarged / 4], [plain], 0.7).first) >= 0.8 * len(plain) > 2
    assert len(wider) == pytest.approx(16 * len(plain), rel=0.3)
    assert "objects 4 times as large" in caplog.text and "more ground" in caplog.text


def test_only_the_first_frames_of_a_folder_are_probed(quick_run, scenes):
    predictor, calls = Predictor(quick_run / "model_best.pth", runtime="pytorch"), []
    run = predictor.runtime.run
    predictor.runtime = predictor.runtime._replace(run=lambda images: calls.append(len(images)) or run(images))
    predictor([np.tile(read_picture(scenes / "train" / "synthetic_0000.jpg"), (3, 3, 1))] * 12)
    assert 12 * 16 < sum(calls) < 1.1 * 12 * 16


def test_a_frame_that_is_read_in_windows_gives_the_boxes_of_one_read_whole(quick_run, scenes, tmp_path, monkeypatch):
    picture = np.tile(read_picture(scenes / "train" / "synthetic_0000.jpg"), (3, 2, 1))
    path = write_raster(tmp_path / "wide.tif", picture.transpose(2, 0, 1)[:1])
    predictor = Predictor(quick_run / "model_best.pth", 0.2, runtime="pytorch")
    whole = predictor(path)["instances"].pred_boxes.tensor
    monkeypatch.setattr("aqfnet_d2.pictures.frame.WINDOWED_PIXELS", 1000)
    assert len(whole) and predictor(path)["instances"].pred_boxes.tensor.equal(whole)


def test_sahis_own_adapter_works_from_predictor_yaml(finished_run):
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "detectron2",
        model_path=str(finished_run / "model_best.pth"),
        config_path=str(finished_run / "predictor.yaml"),
        confidence_threshold=0.001,
        device="cpu",
    )
    result = get_sliced_prediction(random_picture(200, 300), model, slice_height=128, slice_width=128, verbose=0)
    assert max(found.bbox.maxx for found in result.object_prediction_list) > 200

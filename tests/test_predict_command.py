import csv
import json
import shutil
import weakref
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from conftest import AWKWARD_NAMES
from helpers import error_of, random_picture, write_image

from aqfnet_d2 import Predictor, inputs
from aqfnet_d2.cli import main
from aqfnet_d2.datasets.readers import read_dataset
from aqfnet_d2.reports.drawing import draw_boxes


def predict(weights, out, *arguments):
    main(["predict", "--weights", str(weights), "--out", str(out), *map(str, arguments)])
    return json.loads((out / "predictions.json").read_text(encoding="utf-8"))


def write_video(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (96, 64))
    for index in range(frames):
        writer.write(random_picture(64, 96, index))
    writer.release()
    return path


def test_json_csv_yolo_and_pictures_agree_with_predictor(weights, tmp_path):
    names = ["=a.png", "sub/热.JPG"]
    files = [write_image(tmp_path / "in" / name, seed=seed) for seed, name in enumerate(names)]
    rows = predict(weights, tmp_path / "out", tmp_path / "in", "--csv", "--yolo")
    for index, (name, result) in enumerate(zip(names, Predictor(weights)(files), strict=True)):
        mine, instances = [row for row in rows if row["file_name"] == name], result["instances"]
        assert len(mine) == len(instances) > 0 and {row["image_id"] for row in mine} == {index}
        assert [row["category_id"] for row in mine] == (instances.pred_classes + 1).tolist()
        assert [row["category_name"] for row in mine] == [AWKWARD_NAMES[c] for c in instances.pred_classes]
        np.testing.assert_allclose([row["bbox"][:2] for row in mine], instances.pred_boxes.tensor[:, :2], atol=1e-3)
    assert all((tmp_path / "out" / "annotated" / name).is_file() for name in ("=a.png.jpg", "sub/热.JPG"))

    with (tmp_path / "out" / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert [row["class"].removeprefix("'") for row in table] == [row["category_name"] for row in rows]
    assert not any(cell.startswith("=") for row in table for cell in row.values())

    labels = shutil.copytree(tmp_path / "out" / "predicted_labels", tmp_path / "in", dirs_exist_ok=True)
    boxes = np.concatenate([record.boxes for record in read_dataset(labels).splits["train"].records])
    np.testing.assert_allclose(boxes[:, :2], [row["bbox"][:2] for row in rows], atol=0.01)


def test_a_video_gives_a_video(weights, tmp_path):
    rows = predict(weights, tmp_path / "out", write_video(tmp_path / "a.avi", 12), "--threshold", "0")
    assert sorted({row["frame"] for row in rows}) == list(range(12))
    video = av.open(tmp_path / "out" / "annotated" / "a.avi.mp4").streams.video[0]
    assert (video.codec_context.name, video.frames, float(video.average_rate)) == (
        "h264",
        12,
        pytest.approx(10, rel=0.1),
    )


def test_unreadable_files_are_named_and_skipped_and_the_status_says_so(weights, tmp_path, capsys):
    write_image(tmp_path / "in" / "good.jpg")
    for name in ("bad.jpg", "bad.mp4", "a.heic"):
        (tmp_path / "in" / name).write_bytes(b"nothing")
    with pytest.raises(SystemExit, match="3"):
        predict(weights, tmp_path / "out", tmp_path / "in")
    printed = capsys.readouterr().out
    assert "a.heic: .heic files are not read" in printed and "3 unused (unreadable: 3)" in printed
    assert "bad.jpg: not a readable image" in printed and "bad.mp4: not a readable video" in printed
    assert {row["file_name"] for row in json.loads((tmp_path / "out" / "predictions.json").read_bytes())} == {
        "good.jpg"
    }


def test_inputs_are_never_overwritten_and_results_are_never_inputs(weights, tmp_path):
    original = write_image(tmp_path / "a.jpg").read_bytes()
    assert predict(weights, tmp_path, tmp_path) == predict(weights, tmp_path, tmp_path)
    assert (tmp_path / "a.jpg").read_bytes() == original
    arguments = ["predict", "--weights", weights, "--out", tmp_path]
    assert "is where results would be written" in error_of(main, *arguments, tmp_path / "annotated")
    write_image(tmp_path / "a.png")
    assert "two inputs would both be written" in error_of(main, *arguments, "--yolo", tmp_path)
    assert "absent: no such file" in error_of(main, *arguments, tmp_path / "absent")


def test_ctrl_c_leaves_whole_files_with_the_frames_done(weights, tmp_path, monkeypatch):
    for index in range(6):
        write_image(tmp_path / "in" / f"{index}.jpg")
    detect = Predictor.detect

    def interrupted(predictor, *frames):
        yield from islice(detect(predictor, *frames), 3)
        raise KeyboardInterrupt

    monkeypatch.setattr(Predictor, "detect", interrupted)
    with pytest.raises(SystemExit, match="130"):
        predict(weights, tmp_path / "out", tmp_path / "in", "--no-pictures")
    assert {row["image_id"] for row in json.loads((tmp_path / "out" / "predictions.json").read_bytes())} == {0, 1, 2}


def test_only_a_few_frames_are_in_memory_at_once(weights, tmp_path, monkeypatch):
    for index in range(60):
        write_image(tmp_path / "in" / f"{index}.jpg")
    read, pictures, alive = inputs.open_frame, [], []

    def watched(path):
        pictures.append(weakref.ref(picture := read(path)))
        alive.append(sum(reference() is not None for reference in pictures))
        return picture

    monkeypatch.setattr(inputs, "open_frame", watched)
    predict(weights, tmp_path / "out", tmp_path / "in")
    assert len(alive) == 60 and max(alive) <= 16


def test_300_tiny_boxes_leave_their_objects_uncovered():
    picture = np.full((765, 1360, 3), 90, np.uint8)
    boxes = np.array([[x, y, x + 8, y + 10] for x in range(20, 620, 20) for y in range(20, 220, 20)])
    drawn = draw_boxes(picture, boxes, np.arange(300) % 3, AWKWARD_NAMES, np.ones(300))
    assert all((drawn[y1:y2, x1:x2] == 90).all() and (drawn[y1 - 1, x1] != 90).any() for x1, y1, x2, y2 in boxes)


def test_chinese_names_are_drawn_as_characters(caplog):
    picture, box = np.zeros((600, 600, 3), np.uint8), np.array([[1, 1, 9, 9]])
    legends = [draw_boxes(picture, box, np.array([0]), [name])[600:] for name in ("热斑", "裂纹")]
    if "No installed font" in caplog.text:
        pytest.skip("needs a font with Chinese characters")
    assert not np.array_equal(*legends)  # Missing glyphs would all look the same.

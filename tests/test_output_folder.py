"""An output folder has one owner, holds one run's files, and is never read back."""

import json
import resource

import pytest
from helpers import error_of, write_coco, write_image, write_text
from test_predict_command import write_video

import aqfnet_d2
from aqfnet_d2 import InputError
from aqfnet_d2.cli import main
from aqfnet_d2.output_folder import locked, staged


def contents(folder):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file() and p.name[0] != ".")


def test_a_second_run_replaces_the_firsts_files_and_leaves_a_users_own(weights, tmp_path):
    out = write_text(tmp_path / "out" / "annotated" / "notes.txt", "mine").parents[1]
    aqfnet_d2.predict(weights, write_image(tmp_path / "monday.jpg"), out, csv=True, yolo=True)
    aqfnet_d2.predict(weights, write_image(tmp_path / "tuesday.jpg"), out)
    assert contents(out) == ["annotated/notes.txt", "annotated/tuesday.jpg", "predictions.json"]


def test_a_users_file_of_the_same_name_and_a_result_that_they_edited_are_refused(weights, tmp_path):
    image, own = write_image(tmp_path / "a.jpg"), write_text(tmp_path / "theirs" / "predictions.json", "mine")
    with pytest.raises(InputError, match="predictions.json was not written by"):
        aqfnet_d2.predict(weights, image, own.parent)
    aqfnet_d2.predict(weights, image, tmp_path / "out", csv=True)
    edited = write_text(tmp_path / "out" / "predictions.csv", "mine")
    with pytest.raises(InputError, match="predictions.csv was changed"):
        aqfnet_d2.predict(weights, image, edited.parent, csv=True)
    assert own.read_text() == edited.read_text() == "mine"


def test_results_inside_the_data_are_never_read_as_data(weights, tmp_path):
    data = write_coco(tmp_path, {1: "a"}, [[(1, [5, 5, 20, 20])]] * 3).parent
    before = aqfnet_d2.inspect(data, data / "looked")
    assert len(aqfnet_d2.predict(weights, data, data / "found", yolo=True).frames) == 3
    after = aqfnet_d2.inspect(data)
    assert (after["splits"], after["problems"]) == (before["splits"], [])
    assert "written by aqfnet predict" in after["files"]["unused"]
    assert "the data's own folder" in error_of(main, "train", "--data", data, "--out", data)


def test_a_folder_in_use_is_refused(weights, train_arguments, scenes, tmp_path):
    with locked(tmp_path, "survey"):
        assert "in use" in error_of(main, "predict", "--weights", weights, scenes, "--out", tmp_path)
        assert "in use" in error_of(aqfnet_d2.engine.main, *train_arguments(tmp_path))


def test_a_failed_run_leaves_the_earlier_files(tmp_path):
    with staged(tmp_path, "predict") as out:
        out.file("a.txt").write_text("first")
    with pytest.raises(ZeroDivisionError), staged(tmp_path, "predict") as out:
        out.file("a.txt").write_text("second")
        raise ZeroDivisionError
    assert contents(tmp_path) == ["a.txt"] and (tmp_path / "a.txt").read_text() == "first"


def test_a_marker_cannot_claim_files_outside_its_folder(tmp_path):
    own = write_text(tmp_path / "own.txt", "mine")
    write_text(tmp_path / "out" / ".aqfnet-files.json", json.dumps({"predict": {"../own.txt": None, str(own): None}}))
    with staged(tmp_path / "out", "predict"):
        pass
    assert own.exists()


def test_a_full_disk_while_writing_video_is_an_error(weights, tmp_path):
    video, limits = write_video(tmp_path / "a.avi", 30), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        message = error_of(main, "predict", "--weights", weights, video, "--out", tmp_path / "out", "--threshold", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in message and contents(tmp_path / "out") == []

import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import labels_of, make_record, write_coco
from hypothesis import given
from hypothesis import strategies as st

from aqfnet_d2.datasets.catalog import load_train_and_val
from aqfnet_d2.datasets.holdout import hold_out
from aqfnet_d2.datasets.records import Split

PATTERNS = [
    "DJI_{:04d}.JPG",
    "DJI_20250117111343_{:04d}_T.JPG",
    "{}.png",
    "0_100_30_0_{:05d}.jpg",
    "frame{:06d}_v2.jpg",
]


def held_of(names):
    records = [replace(make_record([[1, 1, 5, 5]], [0]), file_name=name) for name in names]
    train, val = hold_out(Split("", "", ["a"], [1], records))
    assert len(train.records) + len(val.records) == len(names) and train.records and val.records
    return {record.file_name for record in val.records}


@given(st.sampled_from(PATTERNS), st.integers(50, 400), st.lists(st.integers(0, 2000), max_size=5))
def test_added_images_move_no_other(pattern, count, added):
    names = [pattern.format(number) for number in range(count)]
    more = dict.fromkeys(["other.jpg", *map(pattern.format, added), *names])
    assert held_of(list(more)) & set(names) == held_of(names)


@given(st.sampled_from(PATTERNS), st.integers(100, 5000))
def test_a_tenth_of_a_flight_is_held_out_in_runs(pattern, first):
    names = [pattern.format(first + number) for number in range(600)]
    held = np.isin(names, list(held_of(names)))
    assert 50 <= held.sum() <= 70 and np.diff(held).sum() <= 14


@pytest.mark.parametrize("count", [2, 3, 10, 19])
def test_a_few_images_still_give_both_sides(count):
    assert len(held_of([f"DJI_{number:04d}.JPG" for number in range(count)])) <= max(1, count // 3)


def test_names_without_frame_numbers_are_drawn_one_by_one_and_roboflows_copies_stay_together():
    rng = np.random.default_rng(0)
    assert 70 < len(held_of([f"{rng.bytes(16).hex()}.jpg" for _ in range(1000)])) < 130
    held = held_of([f"DJI_{number:04d}_JPG.rf.{rng.bytes(16).hex()}.jpg" for number in range(100) for _ in range(3)])
    assert (len(held), len({name[:8] for name in held})) == (30, 10)


def test_identical_files_stay_on_one_side(tmp_path):
    file = write_coco(tmp_path, {1: "a"}, [[(1, [1, 1, 5, 5])]] * 100)
    for index in range(50):
        shutil.copy(tmp_path / f"{index}.png", tmp_path / f"{index + 50}.png")
    train, val = ({int(name) for name in labels_of(split)} for split in load_train_and_val(file, None))
    assert len(val) == 10 and train | val == set(range(100)) and not {i % 50 for i in train} & {i % 50 for i in val}


def test_copies_of_val_images_are_not_trained_on(tmp_path, caplog):
    write_coco(tmp_path / "train", {1: "a"}, [[(1, [1, 1, 5, 5])]] * 5)
    write_coco(tmp_path / "val", {1: "a"}, [[(1, [1, 1, 5, 5])]] * 2)  # The same pictures as train's first two.
    assert [sorted(labels_of(split)) for split in load_train_and_val(tmp_path, None)] == [list("234"), list("01")]
    assert "2 images of" in caplog.text and "are not trained on" in caplog.text

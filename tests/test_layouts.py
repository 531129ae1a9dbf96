"""However people name and arrange their folders, the boxes are read, or the trouble is said."""

import cProfile
import json
import os
import pstats
import tempfile
from pathlib import Path

import pytest
from helpers import labels_of, write_coco, write_image, write_text
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from aqfnet_d2 import InputError
from aqfnet_d2.datasets.catalog import load_train_and_val
from aqfnet_d2.datasets.readers import read_dataset

BOX = [10, 10, 30, 20]
YOLO_ROW = "0 0.2 0.1875 0.2 0.125\n"
ROLES = [("Images", "jpg", None), ("Labels", "txt", YOLO_ROW)]
BNDBOX = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>20</ymax></bndbox>"


def voc(box=BNDBOX, name="spot"):
    return f"<annotation><object><name>{name}</name>{box}</object></annotation>"


def labelme(points=((30, 20), (10, 10)), kind="rectangle"):
    return json.dumps({"version": "5", "shapes": [{"label": "spot", "points": points, "shape_type": kind}]})


LABEL_FILES = {"txt": YOLO_ROW, "xml": voc(), "json": labelme()}


def lay_out(root, files):
    """Each name with its text; None for an image, of a content of its own."""
    for seed, (name, text) in enumerate(files.items()):
        write_image(root / name, seed=seed) if text is None else write_text(root / name, text)
    return root


def boxes_by_split(root):
    return {name: labels_of(split) for name, split in read_dataset(root).splits.items()}


def kinds(root):
    return [problem.kind for problem in read_dataset(root).problems]


in_any_case = st.sampled_from([str.lower, str.upper, str.title])


@settings(max_examples=120)
@given(
    st.sampled_from(
        ["{split}/{role}", "{role}/{split}", "{split}_{role}", "{role} {split}", "data/{split}2024/{role}"]
    ),
    st.sampled_from(["images", "image", "img", "imgs", "JPEGImages", "photos", "frames"]),
    st.sampled_from(["labels", "label", "annotations", "ann", "gt", "yolo_labels", "xmls"]),
    st.sampled_from([("train", "val"), ("training", "validation"), ("trainset", "validset"), ("train", "eval")]),
    in_any_case,
    st.sampled_from(list(LABEL_FILES)),
    st.sets(st.sampled_from(["README.txt", "notes/a.txt", "meta.json", "a.xml", "run.yaml", ".DS_Store", "a.pdf"])),
)
def test_usual_names_and_unrelated_files_change_no_box(layout, images, labels, splits, case, suffix, others):
    files = {"classes.txt": "spot\n"} | dict.fromkeys(others, "Flown on Monday")
    for split, stem in zip(splits * 2, "aabc", strict=True):
        files[case(layout.format(split=split, role=images)) + f"/{stem}.JPG"] = None
        files[case(layout.format(split=split, role=labels)) + f"/{stem}.{suffix}"] = LABEL_FILES[suffix]
    with tempfile.TemporaryDirectory() as folder:
        dataset = read_dataset(lay_out(Path(folder), files))
    spot = [("spot", BOX)]
    assert {k: labels_of(v) for k, v in dataset.splits.items()} == {
        "train": {"a": spot, "b": spot},
        "val": {"a": spot, "c": spot},
    }
    assert dataset.problems == []
    assert sum(dataset.ledger.used.values()) + sum(map(len, dataset.ledger.unused.values())) == len(files)


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("a.jpg", "a.txt"),
        ("a.jpg", "labels/a.txt"),
        ("images/a.jpg", "a.txt"),
        ("images/a.jpg", "labels/a.jpg.txt"),
        ("images/A.jpg", "labels/a.TXT"),
        ("from the drone/a.jpg", "my boxes by Ana/a.txt"),
        ("raw/flight 1/a.jpg", "done/flight 1/a.txt"),
    ],
)
def test_a_label_finds_its_image(tmp_path, image, label):
    lay_out(tmp_path, {image: None, label: YOLO_ROW, "obj.names": "spot"})
    assert list(boxes_by_split(tmp_path)["train"].values()) == [[("spot", BOX)]]


def test_data_yaml_in_any_case_with_its_folders_outside_its_own(tmp_path):
    files = {f"sets/{role}/{split}/a.{end}": text for split in ("Train", "Valid") for role, end, text in ROLES}
    text = "Path: ../sets\nTraining: images/train\nvalidation: [images/valid]\nNames: {0: spot}"
    lay_out(tmp_path, files | {"configs/plant.yaml": text})
    assert boxes_by_split(tmp_path / "configs" / "plant.yaml") == dict.fromkeys(
        ["train", "val"], {"a": [("spot", BOX)]}
    )


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["TrainSet", "ValSet", "TestSet"], ["train", "val", "test"]),
        (["solar_train", "solar_val"], ["train", "val"]),
        (["train", "val_night"], ["train", "val"]),
        (["训练集", "验证集"], ["train", "val"]),
        (["site A", "Val Verde", "2024-06 test flight"], ["train"] * 3),
        (["train/val", "val/test flight", "train"], ["train", "val", "train"]),
        (["Training data/train", "Training data/val"], ["train", "val"]),
        (["contest", "interval", "trainee"], ["train"] * 3),
    ],
)
def test_which_folders_are_splits(tmp_path, folders, expected):
    for index, folder in enumerate(folders):
        lay_out(tmp_path / folder, {f"{index}.jpg": None, f"{index}.xml": voc()})
    found = {int(stem): split for split, images in boxes_by_split(tmp_path).items() for stem in images}
    assert found == dict(enumerate(expected))


def test_orphans_are_named_and_images_without_a_label_file_are_counted(tmp_path):
    images = {f"images/{name}.jpg": None for name in ("a", "b_91f2", "c")}
    lay_out(tmp_path, images | {"labels/a.txt": YOLO_ROW, "labels/b.txt": YOLO_ROW, "classes.txt": "spot"})
    orphan, counted = read_dataset(tmp_path).problems
    assert "labels/b.txt: cannot find" in orphan.message and "2 of its images" in counted.message


def test_each_folder_takes_its_own_class_list(tmp_path):
    for day, names in (("a", "crack\nspot"), ("b", "spot\ndust")):
        lay_out(tmp_path / day, {f"{day}.jpg": None, f"{day}.txt": YOLO_ROW, "classes.txt": names})
    (split,) = read_dataset(tmp_path).splits.values()
    assert labels_of(split) == {"a": [("crack", BOX)], "b": [("spot", BOX)]} and len(set(split.class_ids)) == 3


@pytest.mark.parametrize(
    ("files", "both"),
    [
        ({"a.jpg": None, "a.png": None, "a.txt": YOLO_ROW}, "a.jpg or for .*a.png"),
        ({"a.jpg": None, "a.txt": YOLO_ROW, "classes.txt": "x", "obj.names": "y"}, "classes.txt and .*obj.names"),
        ({"images/a.jpg": None, "images/a.xml": voc(), "labels/a.xml": voc(name="x")}, "images/a.xml and .*labels/a"),
    ],
)
def test_what_could_be_read_in_two_ways_is_an_error_that_names_both(tmp_path, files, both):
    with pytest.raises(InputError, match=both):
        read_dataset(lay_out(tmp_path, files))


def test_another_flights_image_is_never_borrowed(tmp_path):
    lay_out(tmp_path, {"A/DJI_1.jpg": None, "A/DJI_2.jpg": None, "A/DJI_1.xml": voc(), "B/DJI_2.xml": voc()})
    lay_out(tmp_path, {"C/x.jpg": None, "C/x.xml": voc()})
    assert list(boxes_by_split(tmp_path)["train"]) == ["DJI_1", "x"]
    assert kinds(tmp_path) == ["missing image", "unlabelled images"]
    for flight in "DE":
        write_coco(tmp_path / "coco" / flight, {1: "a"}, [[(1, [1, 1, 5, 5])]] * 2)
    (tmp_path / "coco" / "E" / "1.png").unlink()
    assert kinds(tmp_path / "coco") == ["missing image"]


def test_formats_are_mixed_and_two_for_one_image_are_one(tmp_path):
    write_coco(tmp_path / "a", {4: "spot"}, [[(4, [10, 10, 20, 10])]])
    lay_out(tmp_path, {"a/0.xml": voc(), "b/1.jpg": None, "b/1.xml": voc(), "c/2.jpg": None, "c/2.json": labelme()})
    assert boxes_by_split(tmp_path) == {"train": dict.fromkeys("012", [("spot", BOX)])} and not kinds(tmp_path)
    assert ["a/0.xml"] in read_dataset(tmp_path).ledger.unused.values()


def test_named_splits_win_over_a_file_of_everything_and_an_overlap_leaves_train(tmp_path):
    content = json.loads(write_coco(tmp_path, {1: "a"}, [[(1, [1, 1, 5, 5])]] * 6, "all.json").read_text())
    for name, ids in (("train", [10, 11, 12, 13]), ("val", [13, 14])):
        images, annotations = (
            [row for row in content[key] if row[field] in ids]
            for key, field in (("images", "id"), ("annotations", "image_id"))
        )
        write_text(tmp_path / f"{name}.json", json.dumps(content | {"images": images, "annotations": annotations}))
    assert {k: sorted(v) for k, v in boxes_by_split(tmp_path).items()} == {"train": list("0125"), "val": list("34")}
    assert kinds(tmp_path) == ["overlapping splits"]


@pytest.mark.parametrize("val", ["images", "../valid/images"])
def test_a_val_split_that_is_train_or_absent_is_held_out(tmp_path, val):
    files = {f"{role}/{i}.{end}": text for i in range(4) for role, end, text in ROLES}
    lay_out(tmp_path, files | {"data.yaml": f"train: images\nval: {val}\nnames: [spot]"})
    train, held = map(labels_of, load_train_and_val(tmp_path, None))
    assert len(held) == 1 and len(train | held) == 4


def test_a_split_with_no_box_stops_before_training(tmp_path):
    files = {"images/train/a.jpg": None, "images/val/b.jpg": None, "labels/train/a.txt": YOLO_ROW}
    lay_out(
        tmp_path,
        files | {"labels/old/b.txt": YOLO_ROW, "data.yaml": "{train: images/train, val: images/val, names: [a]}"},
    )
    with pytest.raises(InputError, match=r"\(val\): no image has a box .*old/b.txt"):
        load_train_and_val(tmp_path, None)


def coco_of_one(tmp_path, annotation, **keys):
    image = {"id": 0, keys.get("name", "file_name"): write_image(tmp_path / "a.jpg").name}
    rows = [{"image_id": 0, "category_id": 0} | annotation]
    content = {"images": [image], "categories": [{"id": 0, "name": "spot"}], keys.get("rows", "annotations"): rows}
    return write_text(tmp_path / "labels.json", json.dumps(content))


@pytest.mark.parametrize(
    ("annotation", "keys"),
    [
        ({"bbox": [15, 5, 10, 20], "attributes": {"rotation": 90.0}}, {}),
        ({"bbox": [30, 20, -20, -10]}, {}),
        ({"bbox": [10, 10, 20, 10]}, {"name": "filename", "rows": "annotation"}),
    ],
)
def test_dialects_of_coco(tmp_path, annotation, keys):
    assert boxes_by_split(coco_of_one(tmp_path, annotation, **keys)) == {"train": {"a": [("spot", BOX)]}}


def test_boxes_that_are_all_crowd_are_named_so(tmp_path):
    file = coco_of_one(tmp_path, {"bbox": [1, 1, 5, 5], "iscrowd": 1})
    assert "iscrowd" in read_dataset(file).problems[0].message
    with pytest.raises(InputError, match="iscrowd"):
        load_train_and_val(file, None)


@pytest.mark.parametrize(
    ("name", "text", "box"),
    [
        ("a.xml", voc("<bndbox><xmin>30</xmin><ymin>20</ymin><xmax>10</xmax><ymax>10</ymax></bndbox>"), BOX),
        ("a.xml", voc("<robndbox><cx>20</cx><cy>15</cy><w>10</w><h>20</h><angle>1.570796</angle></robndbox>"), BOX),
        ("a.xml", voc("<polygon><x1>10</x1><y1>12</y1><x2>30</x2><y2>10</y2><x3>25</x3><y3>20</y3></polygon>"), BOX),
        ("a.json", labelme([(10, 12), (30, 10), (25, 20)], "polygon"), BOX),
        ("a.json", labelme([(20, 20), (23, 24)], "circle"), [15, 15, 25, 25]),
    ],
)
def test_shapes_become_their_enclosing_boxes(tmp_path, name, text, box):
    assert boxes_by_split(lay_out(tmp_path, {"a.jpg": None, name: text})) == {"train": {"a": [("spot", box)]}}


@pytest.mark.parametrize(
    ("suffix", "spoilt"),
    [("txt", YOLO_ROW + "0 0,5 0,5 0,1 0,1"), ("xml", voc("")), ("json", labelme([(1, 1)], "point"))],
)
def test_an_object_that_cannot_be_read_leaves_its_image_out(tmp_path, suffix, spoilt):
    files = {
        "a.jpg": None,
        "b.jpg": None,
        f"a.{suffix}": LABEL_FILES[suffix],
        f"b.{suffix}": spoilt,
        "classes.txt": "a",
    }
    dataset = read_dataset(lay_out(tmp_path, files))
    assert list(labels_of(dataset.splits["train"])) == ["a"] and "is left out" in dataset.problems[0].message
    assert dataset.ledger.unused["its labels cannot all be read"] == ["b.jpg"]


def test_troubles_that_touch_many_images_are_one_line_each(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    for index in range(3):
        write_image(tmp_path / f"turned{index}.jpg", exif=exif)
        write_text(tmp_path / f"lfs{index}.jpg", "version https://git-lfs.github.com/spec/v1\n")
        lay_out(tmp_path, {f"turned{index}.xml": voc(), f"lfs{index}.xml": voc()})
    pointers, turned = (problem.message for problem in read_dataset(tmp_path).problems)
    assert "3 of its images" in pointers and "git lfs pull" in pointers
    assert "3 of its images" in turned and "EXIF rotation" in turned


def test_text_and_names_that_are_not_utf_8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    lay_out(tmp_path, {f"{name}/{name}.jpg": None, f"{name}/{name}.xml": voc()})
    assert boxes_by_split(tmp_path) == {"train": {name: [("spot", BOX)]}}
    (tmp_path / "val.txt").write_text("a", encoding="utf-16")
    with pytest.raises(InputError, match="val.txt: cannot be read as UTF-8"):
        read_dataset(tmp_path)


def test_flights_of_the_same_names_take_work_in_proportion(tmp_path):
    picture, calls = write_image(tmp_path / "a.jpg"), []
    for flights in (10, 100):
        for flight in range(flights):
            for frame in range(3):
                write_text(tmp_path / str(flights) / f"f{flight}" / "xml" / f"DJI_{frame}.xml", voc())
                (tmp_path / str(flights) / f"f{flight}" / f"DJI_{frame}.jpg").symlink_to(picture)
        with cProfile.Profile() as profile:
            assert len(read_dataset(tmp_path / str(flights)).splits["train"].records) == 3 * flights
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[1] < 12 * calls[0]

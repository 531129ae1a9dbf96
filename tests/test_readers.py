import json
import shutil
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from helpers import labels_of, make_record, shared, write_coco, write_image, write_text
from hypothesis import given, settings
from hypothesis import strategies as st
from label_writers import WRITERS, write_split
from PIL import Image

from aqfnet_d2 import InputError, register_dataset
from aqfnet_d2.datasets.catalog import load_split, load_train_and_val
from aqfnet_d2.datasets.readers import checks, read_dataset
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.pictures import Header, read_picture


def only_split(path):
    (split,) = read_dataset(path).splits.values()
    return split


def assert_reads_back(label_format, splits, root):
    for name, split in splits.items():
        write_split(label_format, split, root, name)
    dataset = read_dataset(root)
    assert (dataset.format, dataset.problems) == (label_format, [])
    for name, split in splits.items():
        read = dataset.splits[name]
        if label_format == "VisDrone":  # Its classes are fixed.
            read = replace(read, class_names=split.class_names)
        assert labels_of(read) == labels_of(split)
        assert sorted((r.width, r.height) for r in read.records) == sorted((r.width, r.height) for r in split.records)


@pytest.fixture(scope="module")
def hit_uav():
    return read_dataset(shared("data/hit-uav")).splits


@pytest.mark.parametrize("label_format", WRITERS)
def test_hit_uav_gives_the_same_records_in_every_format(hit_uav, label_format, tmp_path):
    assert [len(hit_uav[name].records) for name in ("train", "val")] == [2029, 290]
    assert_reads_back(label_format, hit_uav, tmp_path)


@settings(max_examples=30)
@given(
    st.sampled_from(list(WRITERS)),
    st.lists(st.tuples(st.integers(0, 1), st.tuples(*[st.integers(1, 150).map(lambda v: v / 4)] * 4)), min_size=1),
)
def test_any_boxes_survive_any_format(label_format, objects):
    with tempfile.TemporaryDirectory() as folder:
        record = make_record([box for _, box in objects], [index for index, _ in objects], size=(100, 80))
        record = replace(record, file_name=str(write_image(Path(folder, "a b.v2.jpg"))))
        assert_reads_back(label_format, {"train": Split("", "", ["热斑", "no"], [0, 1], [record])}, Path(folder, "set"))


class TestRealExports:
    def test_roboflow_coco_drops_its_unused_parent_category(self):
        split = only_split(shared("data/formats/roboflow_coco"))
        assert split.class_ids == list(range(1, 14)) and split.class_names[0] == "bishop"
        assert sum(map(len, labels_of(split).values())) == 376
        assert next(iter(labels_of(split).values()))[0] == ("white-rook", [832, 373, 950, 560])

    def test_cvats_four_exports_agree(self, tmp_path):
        folder = shared("data/formats/cvat")
        coco, xml, voc = (
            labels_of(only_split(folder / n)) for n in ("instances_default.json", "annotations.xml", "voc")
        )
        assert coco == xml and len(coco) == 100 and coco["2007_001585"][0] == ("bottle", [58, 158, 72, 191])
        assert len(voc) == 3 and all(sorted(labels) == sorted(coco[name]) for name, labels in voc.items())
        shutil.copytree(folder / "yolo", tmp_path / "yolo", copy_function=shutil.copyfile)
        (tmp_path / "yolo" / "obj_train_data").chmod(0o755)
        for record in only_split(folder / "voc").records:
            write_image(tmp_path / "yolo" / "obj_train_data" / Path(record.file_name).name, record.width, record.height)
        assert {k: sorted(v) for k, v in labels_of(only_split(tmp_path)).items()} == {
            k: sorted(v) for k, v in voc.items()
        }

    def test_labelimg_voc(self):
        dataset = read_dataset(shared("data/formats/labelimg_voc"))
        split = dataset.splits["train"]
        assert (dataset.format, dataset.problems, split.class_names) == ("Pascal VOC", [], ["hot_spot", "scratch"])
        for record in split.records:
            text = Path(record.file_name).with_suffix(".xml").read_text()
            assert len(record.boxes) == text.count("<object>") and f"<xmin>{record.boxes[0, 0]:.0f}</xmin>" in text

    def test_dota_quadrilaterals_become_their_enclosing_boxes(self):
        labels = labels_of(only_split(shared("data/formats/dota")))["P1888"]
        assert len(labels) == 64 and labels[2] == ("large-vehicle", [451, 323, 465, 372])

    @pytest.mark.parametrize(
        ("name", "folders", "first"),
        [
            ("hotspot", ["data/train", "data/val"], "hotspot"),
            ("roboflow_export", ["train", "valid"], "MultiByPassed"),
            ("windows_paths", ["train", "valid"], "MultiByPassed"),
        ],
    )
    def test_ultralytics_paths_from_another_machine(self, tmp_path, name, folders, first):
        description = shutil.copy(shared(f"data/formats/ultralytics/{name}.data.yaml"), tmp_path)
        with pytest.raises(InputError, match="cannot find train: .*train/images"):
            read_dataset(description)
        for index, folder in enumerate(folders):
            write_image(tmp_path / folder / "images" / f"{index}.jpg")
            write_text(tmp_path / folder / "labels" / f"{index}.txt", "0 0.5 0.5 0.2 0.5")
        for index, split in enumerate(load_train_and_val(tmp_path, None)):
            assert labels_of(split) == {str(index): [(first, [40, 20, 60, 60])]}

    def test_all_of_visdrones_training_labels(self, tmp_path, monkeypatch):
        with tarfile.open(shared("data/visdrone-train-labels.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        (images := tmp_path / "VisDrone2019-DET-train" / "images").mkdir()
        for file in tmp_path.rglob("*.txt"):
            (images / f"{file.stem}.jpg").touch()
        monkeypatch.setattr(checks, "read_header", lambda _: Header(2000, 1500))
        dataset = read_dataset(tmp_path)
        counts = [record.object_count for record in dataset.splits["train"].records]
        assert [problem.kind for problem in dataset.problems] == ["bad box"] * 3
        assert (len(counts), max(counts), sum(counts)) == (6471, 902, 343_205 - 1)  # One of the three was an object.


def test_visdrone_categories_trailing_commas_and_a_flat_box(tmp_path):
    write_image(tmp_path / "images" / "a.jpg")
    rows = ["1,1,9,9,0,0,0,0", "2,2,9,9,1,1,0,0,", "3,3,9,9,1,10,0,0", "4,4,9,9,0,11,0,0", "5,5,9,0,1,4,0,0"]
    file = write_text(tmp_path / "annotations" / "a.txt", "\ufeff" + "\r\n".join(rows))
    dataset = read_dataset(tmp_path)
    (split,) = dataset.splits.values()
    assert labels_of(split) == {"a": [("pedestrian", [2, 2, 11, 11]), ("motor", [3, 3, 12, 12])]}
    assert len(split.class_names) == 10 and split.records[0].ignored.tolist() == [[1, 1, 10, 10]]
    assert [problem.message.split(": ")[0] for problem in dataset.problems] == [f"{file}:5"]


def test_visdrone_rows_as_a_spreadsheet_saves_them(tmp_path):
    write_image(tmp_path / "images" / "a.jpg")
    rows = ["2;2;9;9;1;1;0;0", '"3","3","9","9","1","4","0","0"', ";;;;;;;"]
    file = write_text(tmp_path / "annotations" / "a.txt", "\n".join(rows))
    assert labels_of(only_split(tmp_path)) == {"a": [("pedestrian", [2, 2, 11, 11]), ("car", [3, 3, 12, 12])]}
    write_text(file, "\n".join([*rows, "#DIV/0!,4,9,9,1,1,0,0"]))
    assert labels_of(only_split(tmp_path)) == {}
    assert [problem.message.split(": ")[0] for problem in read_dataset(tmp_path).problems] == [f"{file}:4"]


def test_yolo_polygons_empty_files_and_bad_rows(tmp_path):
    write_text(tmp_path / "data.yaml", "train: images\nnames:\n  0: no\n  2: 007\n")
    texts = {"a": "2 0.1 0.1 0.5 0.25 0.3 0.5\n0 0.5 0.5 0.2 0.5 0.9", "b": "", "c": None, "e": "0 50 40 20 40"}
    for name, text in (texts | {"d": "1 0.5 0.5 0.2 0.5\n0 0,5 0,5 0,2 0,5\n0 0.5 0.5 0.2 0.5\n"}).items():
        write_image(tmp_path / "images" / f"{name}.png")
        if text is not None:
            write_text(tmp_path / "labels" / f"{name}.txt", text)
    dataset, middle = read_dataset(tmp_path), ("no", [40, 20, 60, 60])
    assert labels_of(dataset.splits["train"]) == {
        "a": [("007", [10, 8, 50, 40]), middle],
        "b": [],
        "c": [],
    }
    assert [Path(problem.message.split(": ")[0]).name for problem in dataset.problems] == [
        "d.txt:1",
        "d.txt:2",
        "e.txt:1",
        tmp_path.name,
    ]
    assert (
        "1 of its images, such as" in dataset.problems[-1].message
        and "c.png, have no label file" in dataset.problems[-1].message
    )


def test_codrone_and_pvdv_are_registered(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    folder = tmp_path / "CODrone" / "val"
    rows = ["10.5 20 30 10 40 30 20 40 motor 0", "0 0 9 0 9 9 0 9 ignored", "5 5 5 5 5 5 5 5 car 1"]
    write_text(folder / "annfile" / "a.txt", "\n".join(rows))
    write_text(folder / "labels" / "a.xml", "<annotation><other/></annotation>")
    write_image(folder / "images" / "a.jpg"), write_image(folder / "images" / "b.jpg")
    split = load_split("codrone_val", "val")
    assert labels_of(split) == {"a": [("motor", [10.5, 10, 40, 40])], "b": []} and split.class_ids == list(range(12))

    write_coco(tmp_path / "PV-DV" / "valid", {4: "diode"}, [[(4, [1, 2, 3, 4])]])
    assert DatasetCatalog.get("pvdv_val")[0]["annotations"][0]["bbox"] == [1, 2, 4, 6]
    assert MetadataCatalog.get("pvdv_val").thing_classes == ["diode"]
    with pytest.raises(InputError, match="has no train split"):
        DatasetCatalog.get("pvdv_train")


@pytest.mark.parametrize(("val_categories", "ids"), [({1: "a", 3: "c"}, [1, 2, 3]), ({9: "a", 2: "c"}, [9, 11, 2])])
def test_classes_are_matched_by_name(tmp_path, val_categories, ids):
    write_coco(tmp_path / "train", {1: "a", 2: "b", 3: "c"}, [[(2, [1, 1, 5, 5])]])
    write_coco(tmp_path / "val", val_categories, [[(key, [1, 1, 5, 5]) for key in val_categories]])
    train, val = load_train_and_val(tmp_path, None)
    val = val.with_classes(train.class_names, train.class_ids)
    assert val.records[0].classes.tolist() == [0, 2] and val.class_ids == ids
    assert Path(val.records[0].file_name).parent.name == "val"


def test_voc_image_sets_and_a_rotated_cvat_box(tmp_path):
    records = [
        replace(make_record([[1, 1, 9, 9]], [0], size=(100, 80)), file_name=str(write_image(tmp_path / f"{n}.jpg")))
        for n in "ab"
    ]
    write_split("Pascal VOC", Split("", "", ["x"], [0], records), tmp_path, "VOC")
    write_text(tmp_path / "VOC" / "ImageSets" / "Main" / "val.txt", "b\n")
    assert [list(labels_of(split)) for split in load_train_and_val(tmp_path / "VOC", None)] == [["a"], ["b"]]
    box = '<box label="x" xtl="30" ytl="35" xbr="70" ybr="45" rotation="90"/><polygon label="x" points="1,2;9,4;5,7"/>'
    file = write_text(tmp_path / "cvat.xml", f'<annotations><image name="a.jpg">{box}</image></annotations>')
    assert labels_of(only_split(file)) == {"a": [("x", [45, 20, 55, 60]), ("x", [1, 2, 9, 7])]}


@pytest.mark.parametrize(
    ("orientation", "as_stored"), [(3, False), (6, False), (5, True), (6, True), (7, True), (8, True)]
)
def test_boxes_and_pixels_agree_under_exif_rotation(tmp_path, orientation, as_stored):
    stored = np.zeros((80, 100), np.uint8)
    stored[8:24, 16:56] = 255
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=100)
    upright = {3: ([44, 56, 40, 16], 100, 80), 6: ([56, 16, 16, 40], 80, 100)}
    box, width, height = ([16, 8, 40, 16], 100, 80) if as_stored else upright[orientation]
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": width, "height": height}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box}],
        "categories": [{"id": 1, "name": "a"}],
    }
    (record,) = only_split(write_text(tmp_path / "a.json", json.dumps(content))).records
    picture = read_picture(record.file_name)
    rows, columns = np.nonzero(picture[:, :, 0] > 128)
    assert picture.shape[:2] == (record.height, record.width)
    assert record.boxes.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]


def test_problems_name_their_file_and_leave_the_rest_usable(tmp_path):
    good = [(1, [1, 1, 5, 5])]
    file = write_coco(
        tmp_path, {1: "a"}, [good] * 4 + [[(1, [200, 1, 5, 5])], [*good, (7, [1, 1, 5, 5])], [(1, [1, "x"])]]
    )
    (tmp_path / "1.png").unlink()
    (tmp_path / "2.png").write_bytes(b"not an image")
    write_image(tmp_path / "3.png", 50, 40)
    kinds = ["unreadable annotation"] * 2 + ["missing image", "unreadable image", "wrong image size", "bad box"]
    assert [problem.kind for problem in read_dataset(file).problems] == kinds
    assert labels_of(load_split(file, "val")) == {"0": [("a", [1, 1, 6, 6])], "4": []}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"images": [\n{"id": 1', "a.json:2: not valid JSON"),
        ("a.json", '{"images": [], "annotations": []}', "a.json: not COCO JSON: the key 'categories'"),
        ("data.yaml", "names: [a\n", "data.yaml: not valid YAML"),
        ("a.xml", "<annotation><object>", "a.xml: not valid XML"),
        ("a.json", "", "a.json is empty"),
        ("data.yaml", "names: [a]", "data.yaml: it gives no `train`"),
        ("notes.txt", "hello", "found no COCO, YOLO"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, text, message):
    write_text(tmp_path / name, text)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path)


def test_a_stray_text_file_does_not_hide_the_real_labels(tmp_path):
    write_coco(tmp_path / "images", {1: "a"}, [[(1, [1, 1, 5, 5])]], name="../labels.json")
    write_text(tmp_path / "annotations" / "README.txt", "Exported on Monday")
    dataset = read_dataset(tmp_path)
    assert (dataset.format, dataset.problems) == ("COCO", [])


def test_too_many_boxes_are_refused(tmp_path):
    with pytest.raises(InputError, match="20,001 boxes on one image"):
        read_dataset(write_coco(tmp_path, {1: "a"}, [[(1, [1, 1, 5, 5])] * 20_001]))


def test_register_dataset_picks_the_split_that_the_name_ends_in(scenes):
    register_dataset("mine_val", scenes)
    register_dataset("mine", scenes, split="train")
    assert (len(DatasetCatalog.get("mine_val")), len(DatasetCatalog.get("mine"))) == (5, 12)
    assert MetadataCatalog.get("mine").thing_dataset_id_to_contiguous_id == {1: 0, 2: 1, 3: 2, 4: 3}
    with pytest.raises(InputError, match="it has train, val"):
        register_dataset("unclear", scenes)

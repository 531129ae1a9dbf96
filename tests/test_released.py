"""What the first release wrote and documented still works. Its own code wrote tests/released/, on synthetic images."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import QUICK_CONFIG, ROOT, rows_of, set_distance, write_coco

import aqfnet_d2
from aqfnet_d2 import Predictor, engine
from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.cli import main

RELEASED = ROOT / "tests" / "released"
RESULTS = json.loads((RELEASED / "results.json").read_text())


@pytest.fixture
def stopped_run(tmp_path, monkeypatch):
    """Stopped after step 45 of 48."""
    monkeypatch.chdir(tmp_path)
    labels = [[(1 + index % 2, [10 + index, 10, 30, 20]), (1, [50, 40, 20, 20])] for index in range(20)]
    write_coco(Path("data"), {1: "a", 2: "b"}, labels)
    return shutil.copytree(RELEASED, Path("run"))


def test_a_format_1_checkpoint_gives_the_same_boxes_and_scores_its_own_held_out_images(stopped_run):
    rows = rows_of(Predictor("run/model_last.pth", 0)("data/0.png")["instances"])
    assert set_distance(rows, torch.tensor(RESULTS["rows"])) < 1e-3
    scored = aqfnet_d2.evaluate("run/model_last.pth", "data").evaluation.records
    assert [Path(record.file_name).name for record in scored] == RESULTS["held_out"]


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_its_onnx_file_gives_the_same_boxes(stopped_run, runtime):
    rows = rows_of(Predictor("run/model.onnx", 0, runtime=runtime, precision="fp32")("data/0.png")["instances"])
    assert set_distance(rows, torch.tensor(RESULTS["rows"])) < 1e-3


@pytest.mark.parametrize("way", ["aqfnet train", "its config", "a config that has changed since"])
def test_a_format_1_run_resumes(stopped_run, way):
    if way == "aqfnet train":
        main(["train", "--data", "data", "--out", "run", "--resume"])
    else:
        config = "run/config.yaml" if way == "its config" else str(QUICK_CONFIG)
        engine.main(["--config-file", config, "--resume", "dataloader.train.dataset=data", "train.output_dir=run"])
    last = json.loads(Path("run/metrics.json").read_text().splitlines()[-1])
    assert read_checkpoint("run/model_last.pth").training["steps_done"] == 48 and Path("run/model_final.pth").is_file()
    assert last["lr"] == pytest.approx(RESULTS["last_lr"])
    assert last["total_loss"] == pytest.approx(RESULTS["last_loss"], rel=0.1)


def test_the_commands_and_examples_of_the_released_docs_run(scenes, tmp_path, monkeypatch):
    from detectron2.config import get_cfg
    from detectron2.engine import DefaultPredictor

    from aqfnet_d2.datasets.evaluation import DetectionEvaluator
    from aqfnet_d2.modeling.cost import measure_cost

    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes, "my_labels")
    shutil.copy(scenes / "val" / "synthetic_0000.jpg", "frame.jpg")
    commands = """inspect my_labels/ --json --out looked
        train --data my_labels/ --out run/ --model n --epochs 1 --size 64 --weights none model.backbone.context=null
        eval --weights run/model_best.pth --data my_labels --split val --size 128 --out scored
        predict --weights run/model_best.pth frame.jpg --out found --threshold 0.01 --csv --yolo --tile off
        survey --weights run/model_best.pth my_labels/val --out report/ --threshold 0.01 --height 30 --position-error 2
        compare run --out compared
        explain --weights run/model_best.pth frame.jpg --out explained"""
    for command in commands.splitlines():
        main(command.split())
    engine.main(["--config-file", "run/config.yaml", "--eval-only", "train.init_checkpoint=run/model_best.pth"])
    written = (
        "scored/curves.png found/predictions.csv report/findings.kml compared/comparison.md run/inference/scores.json"
    )
    assert all(Path(name).is_file() for name in written.split())

    predictor = Predictor("run/model_best.pth", threshold=0)
    instances = predictor("frame.jpg")["instances"]
    assert len([predictor.class_names[c] for c in instances.pred_classes]) == len(instances.pred_boxes) > 0
    cfg = get_cfg()
    cfg.merge_from_file("run/predictor.yaml")
    model = DefaultPredictor(cfg).model
    aqfnet_d2.save_model(model, "again.pth")
    aqfnet_d2.register_dataset("solar_val", "my_labels")
    assert len(DetectionEvaluator("solar_val").split.records) == 5 and measure_cost(model).gflops > 0

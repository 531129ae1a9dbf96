import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from conftest import AWKWARD_NAMES
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor
from helpers import random_images, random_picture, rows_of, set_distance, stirred, tiny_model, write_image

from aqfnet_d2 import InputError, Predictor, save_model
from aqfnet_d2.pictures import read_picture


def test_a_new_process_predicts_from_the_checkpoint_alone(weights, tmp_path):
    script = (
        "import json, sys, aqfnet_d2; p = aqfnet_d2.Predictor(sys.argv[1]); "
        "print(json.dumps([p.class_names, p.threshold, p(sys.argv[2])['instances'].scores.tolist()]))"
    )
    image = write_image(tmp_path / "a.png")
    result = subprocess.run([sys.executable, "-c", script, weights, image], capture_output=True, cwd=tmp_path)
    names, threshold, scores = json.loads(result.stdout)
    assert (names, threshold, result.stderr) == (AWKWARD_NAMES, 0.02, b"")
    assert scores == pytest.approx(Predictor(weights)(image)["instances"].scores.tolist())


def test_lists_paths_and_arrays_of_any_layout_agree(weights, tmp_path):
    predictor, path = Predictor(weights, threshold=0), write_image(tmp_path / "a.png")
    picture = read_picture(path)
    frozen = picture.copy()
    frozen.flags.writeable = False
    forms = [path, str(path), picture, frozen, np.asfortranarray(picture), picture[::-1].copy()[::-1]]
    expected = rows_of(predictor(picture)["instances"])
    assert all(torch.equal(rows_of(result["instances"]), expected) for result in predictor(forms))
    assert predictor([]) == []


def test_batches_on_a_gpu_are_regrouped_by_frame(weights):
    pictures = [random_picture(*size, seed=i) for i, size in enumerate([(64, 64), (64, 300), (50, 60), (200, 200)])]
    one, several = Predictor(weights, 0, tile=96), Predictor(weights, 0, tile=96)
    several.batch_size = 5
    for first, second in zip(one(pictures), several(pictures), strict=True):
        assert set_distance(rows_of(first["instances"]), rows_of(second["instances"])) == 0


def test_the_threshold_keeps_scores_at_or_above_it(weights):
    scores = Predictor(weights, threshold=0)(random_picture())["instances"].scores
    assert scores.tolist() == sorted(scores.tolist(), reverse=True)
    assert len(Predictor(weights, threshold=scores[4].item())(random_picture())["instances"]) == 5
    assert len(Predictor(weights, threshold=1)(random_picture())["instances"]) == 0


@pytest.mark.parametrize("size", [416, (512, 640), (765, 1360), 32])
def test_other_input_sizes_work(weights, size):
    instances = Predictor(weights, threshold=0, input_size=size)(random_picture(100, 150))["instances"]
    assert instances.image_size == (100, 150) and 20 <= len(instances) <= (21 if size == 32 else 32)
    assert instances.scores.isfinite().all() and instances.pred_boxes.inside_box((101, 151)).all()


def test_500_queries_give_500_boxes(tmp_path):
    save_model(tiny_model("model.adaptive=null", "model.num_queries=500", "model.input_size=192"), tmp_path / "m.pth")
    assert len(Predictor(tmp_path / "m.pth", threshold=0)(random_picture())["instances"]) == 500


def test_a_query_that_scores_high_for_two_classes_is_one_box(tmp_path):
    model = stirred(tiny_model())
    model.detector.decoder.class_heads[-1].bias.data[:2] = 6
    save_model(model, tmp_path / "m.pth")
    predictor = Predictor(tmp_path / "m.pth")
    boxes = predictor(random_picture())["instances"].pred_boxes.tensor
    pairs = model([{"image": torch.from_numpy(random_picture()).permute(2, 0, 1)}])[0]["instances"].pred_boxes.tensor
    assert predictor.threshold == 0.5 and len(pairs.unique(dim=0)) < len(pairs) == len(boxes) == len(
        boxes.unique(dim=0)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 50}, "threshold 50"),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"tile": 4}, "at least 32"),
        ({"runtime": "onnxruntime"}, "needs an ONNX file"),
        ({"input_size": 100_000}, "up to 8192"),
    ],
)
def test_bad_options_are_named(weights, options, message):
    with pytest.raises(InputError, match=message):
        Predictor(weights, **options)


def test_a_cpu_moves_to_openvino_once_the_work_repays_it_and_gets_the_same_boxes(quick_run, scenes):
    files, weights = sorted((scenes / "val").glob("*.jpg")), quick_run / "model_best.pth"
    predictor = Predictor(weights, 0, precision="fp32")
    expected = [rows_of(predictor(file)["instances"]) for file in files]
    assert not predictor.runtime.run._converted
    predictor.runtime.run.cost = 0.01
    results = predictor(files * 10)
    assert predictor.runtime.run._converted[128, 128] is not predictor.runtime.run.on_pytorch
    assert all(set_distance(rows_of(r["instances"]), e) < 1e-3 for r, e in zip(results[-5:], expected, strict=True))


def test_openvino_gives_each_of_ccms_counts_its_boxes_with_or_without_a_fixed_decoder(tmp_path, monkeypatch):
    monkeypatch.setattr("aqfnet_d2.deploy.on_openvino._MOST_FIXED_COUNTS", 1)
    model = stirred(tiny_model("model.backbone.bottom_up.name=test_convnext", "model.backbone.context=null"))
    images, ccm = random_images(8), model.detector.adaptive.ccm
    ccm.classifier.bias.data -= model.detector(images).level_logits.mean(0)  # So that the images differ in level.
    save_model(model, tmp_path / "m.pth")
    runs = [
        Predictor(tmp_path / "m.pth", runtime=name, precision="fp32").runtime.run for name in ("pytorch", "openvino")
    ]
    expected, actual = (run(images) for run in runs)
    assert len(runs[1]._converted[64, 64]._for_one_count) == 1 < len(set(expected.counts.tolist()))
    assert torch.equal(actual.counts, expected.counts)
    assert all(set_distance(ours, theirs) < 1e-3 for ours, theirs in zip(actual.boxes, expected.boxes, strict=True))


@pytest.mark.parametrize("runtime", ["pytorch", "openvino"])
def test_threads_get_their_own_images_results_while_other_predictors_are_built(weights, runtime):
    predictor, pictures = Predictor(weights, 0, runtime=runtime), [random_picture(seed=seed) for seed in range(6)]
    expected = [rows_of(predictor(picture)["instances"]) for picture in pictures]

    def is_right(turn):
        if turn % 25 == 0:
            Predictor(weights)
        return torch.equal(rows_of(predictor(pictures[turn % 6])["instances"]), expected[turn % 6])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(60)))


def test_degrees_give_the_same_boxes_in_both_predictors(quick_run, scenes):
    celsius = read_picture(scenes / "val" / "synthetic_0000.jpg").astype(np.float32) / 6 + 15
    cfg = get_cfg()
    cfg.merge_from_file(str(quick_run / "predictor.yaml"))
    ours, stock = Predictor(quick_run / "model_best.pth", 0)(celsius), DefaultPredictor(cfg)(celsius)
    torch.testing.assert_close(rows_of(stock["instances"])[0], rows_of(ours["instances"])[0])

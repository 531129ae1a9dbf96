"""`aqfnet train`, `eval`, `inspect`, `compare` and `explain`."""

import json
import shutil

import numpy as np
import pytest
import torch
from conftest import AWKWARD_NAMES
from helpers import error_of, make_record, shared, write_coco, write_image
from PIL import Image
from scipy import stats

from aqfnet_d2 import Predictor, engine
from aqfnet_d2.checkpoint import hub, read_checkpoint
from aqfnet_d2.cli import main
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine.defaults import fit_to_data, starting_config


def aqfnet(*arguments):
    main([str(argument) for argument in arguments])


@pytest.fixture
def data(tmp_path):
    labels = [[(3 + index % 3, [10, 10, 30, 20]), (3, [50, 40, 20, 20])] for index in range(10)]
    return write_coco(tmp_path / "data", dict(enumerate(AWKWARD_NAMES, 3)), labels).parent


def test_one_line_trains_and_train_net_repeats_it(data, tmp_path):
    out = tmp_path / "2027, ${first}"
    aqfnet("train", "--data", data, "--out", out, "--weights", "none", "--epochs", 2, "--size", "96x64", "train.seed=3")
    predictor = Predictor(out / "model_best.pth")
    assert (predictor.class_names, predictor.class_ids) == (AWKWARD_NAMES, [3, 4, 5])
    assert "Training on 9 images and 3 classes, validating on 1" in (out / "log.txt").read_text()
    engine.main(["--config-file", str(out / "config.yaml"), f"train.output_dir={tmp_path / 'again'}"])
    first, second = (read_checkpoint(folder / "model_final.pth") for folder in (out, tmp_path / "again"))
    assert first.architecture["input_size"] == [64, 96]
    torch.testing.assert_close(first.weights, second.weights, rtol=0, atol=0)
    assert "--resume" in error_of(main, "train", "--data", data, "--out", out)


def test_our_own_checkpoint_brings_its_architecture(data, weights, tmp_path):
    aqfnet("train", "--data", data, "--out", tmp_path / "run", "--weights", weights, "--epochs", 1)
    assert "Dropped: nothing. Fresh: nothing." in (tmp_path / "run" / "log.txt").read_text()
    assert read_checkpoint(tmp_path / "run" / "model_final.pth").architecture["adaptive"]["budgets"] == [20, 24, 28, 32]


def test_a_failed_download_names_the_choices_and_trains_nothing(data, tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(hub, "hf_hub_download", offline)
    message = error_of(main, "train", "--data", data, "--out", tmp_path / "run", "--model", "m")
    assert "dfine-medium-obj2coco" in message and "none to start from random" in message
    assert not (tmp_path / "run").exists()


def fitted(images, objects, *overrides, side=60, frame=(640, 640)):
    record = make_record([[1, 1, side, side]] * objects, [0] * objects, size=frame)
    return fit_to_data(starting_config("s", "none", "n"), Split("", "", ["a"], [1], [record] * images), overrides)


def test_schedules_follow_the_runs_length_and_overrides_win():
    short = fitted(160, 5, "train.epochs=10")
    assert short.lr_multiplier.warmup_steps == 20 and short.train.ema.decay == pytest.approx(0.9)
    assert (short.dataloader.train.augmentation.strong_epochs, short.lr_multiplier.decay_end_epochs) == (9, 10)
    assert fitted(6471, 5).lr_multiplier.warmup_steps == 500
    assert fitted(160, 5, "train.epochs=10", "lr_multiplier.flat_epochs=1").lr_multiplier.flat_epochs == 1


def test_budgets_rise_only_for_data_denser_than_the_papers():
    assert fitted(10, 250).model.adaptive.budgets == [300, 330, 360, 400]
    dense = fitted(10, 600).model
    assert dense.adaptive.budgets == [600, 660, 720, 800] and dense.criterion.level_bounds == [20, 120, 300]


def test_crops_are_used_only_where_whole_frames_would_shrink_tiny_objects():
    def scale_and_mosaic(*overrides, **data):
        cfg = fitted(10, 5, *overrides, **data)
        return cfg.model.native_scale, cfg.dataloader.train.augmentation.mosaic

    assert scale_and_mosaic(side=20, frame=(1920, 1080)) == (1.0, 0.5)
    assert scale_and_mosaic(side=64, frame=(4000, 3000)) == (0.5, 0.5)
    assert scale_and_mosaic(side=20, frame=(640, 512)) == scale_and_mosaic(side=400, frame=(4000, 3000)) == (None, 0)
    assert scale_and_mosaic("model.native_scale=null", side=20, frame=(1920, 1080)) == (None, 0)
    assert fitted(10, 600, side=20, frame=(1920, 1080)).model.adaptive.budgets == [300, 330, 360, 400]


def test_eval_gives_scores_plots_and_results(data, weights, tmp_path, capsys):
    aqfnet("eval", "--weights", weights, "--data", data, "--out", tmp_path / "out")
    printed, scores = capsys.readouterr().out, json.loads((tmp_path / "out" / "scores.json").read_bytes())
    assert all(name in printed and f"AP-{name}" in scores["coco_100"] for name in AWKWARD_NAMES)
    assert "Best F1: threshold" in printed and "APs" in scores["coco_500"] and "accuracy" in scores["ccm"]
    assert all(
        Image.open(tmp_path / "out" / f"{name}.png").width > 300 for name in ("curves", "confusion", "count_levels")
    )
    results = json.loads((tmp_path / "out" / "coco_results.json").read_bytes())
    assert {row["image_id"] for row in results} == set(range(10, 20)) and {r["category_id"] for r in results} <= {
        3,
        4,
        5,
    }
    assert "has no test split" in error_of(main, "eval", "--weights", weights, "--data", data, "--split", "test")


def test_eval_writes_visdrone_result_files_even_without_labels(train_arguments, tmp_path):
    engine.main(
        train_arguments(tmp_path, f"dataloader.train.dataset={shared('data/visdrone-mini')}", "train.epochs=0.02")
    )
    assert "VisDrone toolkit" in (tmp_path / "log.txt").read_text()
    write_image(tmp_path / "VisDrone2019-DET-test-challenge" / "images" / "0001.jpg")
    challenge = ["--data", tmp_path / "VisDrone2019-DET-test-challenge", "--out", tmp_path / "out"]
    aqfnet("eval", "--weights", tmp_path / "model_final.pth", *challenge)
    rows = np.loadtxt(tmp_path / "out" / "visdrone_results" / "0001.txt", delimiter=",")
    assert (np.diff(rows[:, 4]) <= 0).all() and set(rows[:, 5]) <= set(range(1, 11)) and (rows[:, 6:] == -1).all()


def test_inspect_counts_finds_damage_past_the_header_and_draws(data, tmp_path, capsys):
    (data / "4.png").write_bytes((data / "4.png").read_bytes()[:2000])
    aqfnet("inspect", data, "--json", "--out", tmp_path / "out")
    summary = json.loads(capsys.readouterr().out)
    assert summary["format"] == "COCO" and summary["splits"]["train"]["classes"] == dict(
        zip(AWKWARD_NAMES, [14, 3, 3], strict=True)
    )
    assert [problem["message"] for problem in summary["problems"]] == [f"{data / '4.png'}: the image is damaged"]
    assert (tmp_path / "out" / "train_statistics.png").exists() and len(list((tmp_path / "out").glob("*.jpg"))) == 6
    aqfnet("inspect", data)
    assert "4.png: the image is damaged" in capsys.readouterr().out


def test_compare_groups_seeds_into_arms_and_tests_them_in_pairs(finished_run, tmp_path):
    scores, folders = {"base": [10.0, 12.0, 11.0], "<b>new|": [13.0, 14.5, 14.6]}, []
    for name, values in scores.items():
        for seed, value in list(enumerate(values))[:: 1 if name == "base" else -1]:
            folders.append(shutil.copytree(finished_run, tmp_path / f"{name}{seed}"))
            config = (finished_run / "config.yaml").read_text().replace("seed: 0", f"seed: {seed}")
            (folders[-1] / "config.yaml").write_text(config + f"note: '{name}'\n")
            (folders[-1] / "scores.json").write_text(
                json.dumps({"coco_100": dict.fromkeys(["AP", "AP50", "AP75"], value)})
            )
    aqfnet("compare", *folders, "--out", tmp_path / "out")
    p = stats.ttest_rel(*scores.values()).pvalue
    markdown, page = ((tmp_path / "out" / f"comparison.{suffix}").read_text() for suffix in ("md", "html"))
    assert all("11.00 ± 1.00" in text and "14.03 ± 0.90" in text and f"{p:.2g}" in text for text in (markdown, page))
    assert "<b>" not in page + markdown and 'src="data:image/png' in page and "http" not in page.split("base64")[0]
    assert "same seed" in error_of(main, "compare", folders[0], folders[0], "--out", tmp_path / "out")
    assert "not a finished run" in error_of(main, "compare", tmp_path, "--out", tmp_path / "out")


def test_explain_puts_two_models_side_by_side(weights, finished_run, tmp_path):
    image, widths = write_image(tmp_path / "a.jpg"), []
    for models in ([weights], [weights, finished_run / "model_final.pth"]):
        aqfnet("explain", *(word for model in models for word in ("--weights", model)), image, "--out", tmp_path)
        widths.append(Image.open(tmp_path / "a.jpg.explained.png").width)
    assert widths[1] == 2 * widths[0]

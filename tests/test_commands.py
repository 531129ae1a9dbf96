"""`aqfnet train`, `eval`, `inspect`, `compare` and `explain`."""

import json
import logging
import os
import shutil
import signal
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import AWKWARD_NAMES
from helpers import error_of, make_record, shared, write_coco, write_image
from PIL import Image
from scipy import stats

import aqfnet_d2
from aqfnet_d2 import Predictor, engine
from aqfnet_d2.checkpoint import BackboneWeights, hub, read_checkpoint
from aqfnet_d2.cli import main
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine import timetable
from aqfnet_d2.engine.defaults import fit_to_data, starting_config
from aqfnet_d2.engine.trainer import Trainer
from aqfnet_d2.reports.comparison import paired_p_value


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


def fitted(images, objects, *overrides, side=24, frame=(640, 512), spread=0):
    corners = np.random.default_rng(0).random((objects, 2)) * spread * (np.array(frame) - side)
    record = make_record([[x + 1, y + 1, side, side] for x, y in corners], [0] * objects, size=frame)
    split = Split("", "", ["a"], [1], [record] * images)
    return fit_to_data(starting_config(None, "none", "n"), split, ["train.device=cpu", *overrides])


def test_a_long_run_of_n_starts_from_the_stronger_backbone_unless_weights_are_given(monkeypatch):
    def read_start(source):
        name = source.removeprefix("timm/").partition(".")[0]
        return BackboneWeights(source=source, name=name, tensors={}, num_classes=0, mean=[0.5] * 3, std=[0.2] * 3)

    def backbone(weights, minutes):
        bottom_up = starting_config(
            None, weights, "n", ["train.minutes=5", f"train.minutes={minutes}"]
        ).model.backbone.bottom_up
        return bottom_up.name, bottom_up.get("last_depth")

    monkeypatch.setattr("aqfnet_d2.engine.defaults.read_start", read_start)
    assert backbone(None, None) == backbone(None, 19) == ("mobilenetv4_conv_small", None)
    assert backbone(None, 20) == ("convnext_atto", 3)
    assert backbone("timm/convnext_atto", 20) == ("convnext_atto", None)


def test_a_few_held_out_images_do_not_choose_among_unfinished_models():
    few, many = fitted(50, 5).train, fitted(2000, 5).train
    assert few.checkpoint_period < few.eval_period == few.epochs and many.eval_period <= many.epochs / 10


def test_the_length_suits_the_data_and_overrides_win():
    few, many = (fitted(images, 5).train.epochs * (images // 8) for images in (50, 2000))
    assert 1000 <= few < 1010 and many == 10_000
    assert fitted(160, 5, "train.epochs=2").lr_multiplier.warmup_steps == 4
    assert fitted(160, 5, "train.epochs=2", "lr_multiplier.warmup_steps=9").lr_multiplier.warmup_steps == 9


def test_budgets_rise_only_for_dense_data():
    def queries(objects, spread, *overrides):
        return fitted(10, objects, *overrides, spread=spread).model.num_queries

    assert [queries(objects, 1, "dataloader.train.augmentation.mosaic=0") for objects in (100, 400)] == [32, 80]
    assert queries(10, spread=1) == 32 and queries(10, spread=0.05) == 70


def test_objects_get_enough_pixels_and_fit_their_crops():
    def scale_and_mosaic(*overrides, **data):
        cfg = fitted(10, 5, *overrides, **data)
        return cfg.model.native_scale, cfg.dataloader.train.augmentation.mosaic

    assert [scale_and_mosaic(side=side, frame=(4000, 3000))[0] for side in (4, 24, 64, 400)] == [2, 1, 0.5, 0.08]
    assert scale_and_mosaic("model.native_scale=null") == (None, 0)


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
    printed = capsys.readouterr().out
    assert "4.png: the image is damaged" in printed and "used: labels" in printed and summary["files"]["used"]


def test_compare_groups_seeds_into_arms_and_tests_them_in_pairs(finished_run, tmp_path):
    scores, folders = {"base": [10.0, 12.0, 11.0], "<b>new|": [13.0, 14.5, 14.6]}, []
    for name, values in scores.items():
        for seed, value in list(enumerate(values))[:: 1 if name == "base" else -1]:
            folders.append(shutil.copytree(finished_run, tmp_path / f"{name}{seed}"))
            config = (finished_run / "config.yaml").read_text().replace("seed: 0", f"seed: {seed}")
            (folders[-1] / "config.yaml").write_text(config.replace("clip_norm: 0.1", f"clip_norm: {len(name)}"))
            (folders[-1] / "scores.json").write_text(
                json.dumps({"coco_100": dict.fromkeys(["AP", "AP50", "AP75"], value)})
            )
    aqfnet("compare", *folders, "--out", tmp_path / "out")
    p = stats.ttest_rel(*scores.values()).pvalue
    markdown, page = ((tmp_path / "out" / f"comparison.{suffix}").read_text() for suffix in ("md", "html"))
    assert all("11.00 ± 1.00" in text and "14.03 ± 0.90" in text and f"{p:.2g}" in text for text in (markdown, page))
    assert "<b>" not in page + markdown and 'src="data:image/png' in page and "http" not in page.split("base64")[0]
    assert "train.clip_norm=" in page
    (folders[-1] / "model_last.pth").unlink()
    (folders[-1] / "config.yaml").write_text((finished_run / "config.yaml").read_text().replace("synthetic", "other"))
    other = aqfnet_d2.compare([*folders[:3], folders[-1]])
    assert "THE DATA" in other.markdown and "other" in other.tables[2].rows[1][1]
    base = other.arms[0]
    better = replace(base, runs=[replace(run, scores={"AP": 20.0}) for run in base.runs])
    elsewhere = replace(better, runs=[replace(run, data=["other"]) for run in better.runs])
    assert paired_p_value(better, base, "AP") < 0.01 and paired_p_value(elsewhere, base, "AP") is None
    assert "same seed" in error_of(main, "compare", folders[0], folders[0], "--out", tmp_path / "out")
    assert "not a finished run" in error_of(main, "compare", tmp_path, "--out", tmp_path / "out")


def test_explain_puts_two_models_side_by_side(weights, finished_run, tmp_path):
    image, widths = write_image(tmp_path / "a.jpg"), []
    for models in ([weights], [weights, finished_run / "model_final.pth"]):
        aqfnet("explain", *(word for model in models for word in ("--weights", model)), image, "--out", tmp_path)
        widths.append(Image.open(tmp_path / "a.jpg.explained.png").width)
    assert widths[1] == 2 * widths[0]


def test_eval_scores_only_what_was_not_trained_on_or_says_so_and_keeps_the_runs_scores(data, tmp_path, capsys):
    run = aqfnet_d2.train(data, tmp_path / "run", weights="none", epochs=1, size=64)
    kept = (run.folder / "scores.json").read_bytes()
    held_out = aqfnet_d2.evaluate(run.weights, shutil.copytree(data, tmp_path / "moved"), run.folder)
    assert len(held_out.evaluation.records) == 1 and "images" not in held_out.scores
    assert held_out.folder == run.folder / "eval" and (run.folder / "scores.json").read_bytes() == kept
    aqfnet("eval", "--weights", run.weights, "--data", data, "--split", "train", "--out", tmp_path / "all")
    assert "9 of the 10 scored images were trained on" in capsys.readouterr().out


def test_a_timed_run_can_be_stopped_and_resumed_and_ends_its_schedule(data, tmp_path, monkeypatch):
    now, run_step = [0.0], Trainer.run_step
    monkeypatch.setattr(timetable, "time", SimpleNamespace(monotonic=lambda: now[0], time=time.time))
    monkeypatch.setattr("aqfnet_d2.engine.trainer.time", SimpleNamespace(perf_counter=lambda: now[0]))

    def slow_step(trainer):
        trainer.step.parts[2].function = lambda: (now.append(now.pop() + 30), trainer.step.update())[1]
        run_step(trainer)
        if trainer.iter == 5:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Trainer, "run_step", slow_step)
    command = ["train", "--data", data, "--out", tmp_path / "run", "--weights", "none", "--size", 64, "--minutes", 10]
    with pytest.raises(SystemExit, match="130"):
        aqfnet(*command, "lr_multiplier.warmup_steps=1")
    now[0] += 10_000
    aqfnet(*command, "--resume")
    state = read_checkpoint(tmp_path / "run" / "model_last.pth").training
    planned, used, share = state["clock"]
    assert (planned, share) == (600, 1) and 540 < used <= 600 and (tmp_path / "run" / "model_best.pth").is_file()
    last = json.loads((tmp_path / "run" / "metrics.json").read_text().splitlines()[-1])
    assert last["lr"] < 1e-4 and "coco_100/AP" in last


def test_every_command_is_a_function_that_prints_nothing_and_leaves_the_process_alone(data, tmp_path, capfd):
    def settings():
        logger = logging.getLogger("aqfnet_d2")
        signals = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        streams = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return list(logger.handlers), logger.level, logger.propagate, signals, streams, torch.backends.cudnn.benchmark

    logging.getLogger("aqfnet_d2").setLevel(logging.NOTSET)
    before = settings()
    assert aqfnet_d2.inspect(data)["splits"]["train"]["boxes"] == 20
    run = aqfnet_d2.train(data, tmp_path / "run", weights="none", epochs=1, size=64)
    assert (
        run.best_score == run.scores["coco_100"]["AP"] == aqfnet_d2.evaluate(run.weights, data).scores["coco_100"]["AP"]
    )
    predicted = aqfnet_d2.predict(run.weights, data, threshold=0)
    assert len(predicted.frames) == 10 and isinstance(predicted.frames[0].found, aqfnet_d2.Detections)
    assert aqfnet_d2.explain(run.weights, data / "0.png", tmp_path / "why").pictures[0].is_file()
    assert aqfnet_d2.compare([run.folder]).arms[0].runs[0].seed == 0
    assert capfd.readouterr() == ("", "") and settings() == before and "Done" in (run.folder / "log.txt").read_text()


def test_folder_names_that_are_not_utf_8_are_read_or_refused_in_one_line(data, tmp_path):
    data = data.rename(tmp_path / os.fsdecode(b"d\xe4ta"))
    assert "named in UTF-8" in error_of(main, "train", "--data", data, "--out", data / "run")
    aqfnet_d2.train(data, tmp_path / "run", weights="none", epochs=1, size=64)
    run = aqfnet_d2.train(data, tmp_path / "run", epochs=2, resume=True)
    assert len(aqfnet_d2.predict(run.weights, data, data / "found", csv=True).frames) == 10

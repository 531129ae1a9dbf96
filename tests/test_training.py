import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import QUICK_CONFIG, ROOT, TINY_CONFIG, error_of, tiny_model, write_coco, write_image

from aqfnet_d2 import InputError, evaluate, save_model
from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.data import Moment
from aqfnet_d2.engine import FlatCosine, main
from aqfnet_d2.engine.initialise import initialise
from aqfnet_d2.engine.trainer import Trainer


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.json").read_text().splitlines()]


def assert_same_run(folder, expected):
    for name in ("model_last.pth", "model_best.pth", "model_final.pth"):
        ours, theirs = read_checkpoint(folder / name), read_checkpoint(expected / name)
        torch.testing.assert_close(ours.weights, theirs.weights, rtol=0, atol=0)
        assert ours.threshold == theirs.threshold
    states = [read_checkpoint(run / "model_last.pth").training for run in (folder, expected)]
    assert states[0].pop("identity") == states[1].pop("identity")
    for state in states:
        del state["step"]["rng"]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def before_step(monkeypatch, action):
    run_step = Trainer.run_step
    monkeypatch.setattr(Trainer, "run_step", lambda trainer: (action(trainer), run_step(trainer)))


def test_a_run_leaves_everything_that_users_look_for(finished_run):
    names = {path.name for path in finished_run.iterdir()}
    assert {"model_final.pth", "model_best.pth", "metrics.json", "config.yaml", "predictor.yaml"} <= names
    assert any(name.startswith("events.out.tfevents") for name in names)
    assert "ETA" in (finished_run / "log.txt").read_text()
    rows = metrics(finished_run)
    assert [row["iteration"] for row in rows if "coco_100/AP" in row] == [2, 5, 8]
    assert {"total_loss", "loss_count", "queries", "lr", "ccm/accuracy", "coco_500/AP50"} <= rows[-1].keys()
    checkpoint = read_checkpoint(finished_run / "model_final.pth")
    assert checkpoint.threshold == rows[-1]["best_f1/threshold"] and checkpoint.frame_size == [128, 128]
    assert checkpoint.architecture["class_ids"] == [1, 2, 3, 4]


def test_the_saved_config_repeats_the_run_with_or_without_workers_and_cache(finished_run, tmp_path):
    loader = ["dataloader.train.workers=2", "dataloader.train.cache_gb=0"]
    main(["--config-file", str(finished_run / "config.yaml"), f"train.output_dir={tmp_path}", *loader])
    assert_same_run(tmp_path, finished_run)


def test_training_learns(scenes, train_arguments, tmp_path):
    data = [f"dataloader.train.dataset={scenes / 'val'}", f"dataloader.test.dataset={scenes / 'train'}"]
    plain = ["dataloader.train.augmentation.strong_epochs=0", "dataloader.train.augmentation.flip=0"]
    periods = [f"train.{key}=120" for key in ("epochs", "eval_period", "checkpoint_period")]
    main(train_arguments(tmp_path, *data, *plain, *periods, "model.input_size=96"))
    assert evaluate(tmp_path / "model_final.pth", scenes / "val").scores["coco_100"]["AP50"] > 70


@pytest.mark.parametrize("stop_after", [2, 7], ids=["before the augmentation switch", "after it"])
def test_ctrl_c_saves_and_resume_ends_bit_for_bit(train_arguments, finished_run, tmp_path, monkeypatch, stop_after):
    before_step(monkeypatch, lambda trainer: trainer.iter + 1 == stop_after and signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit, match="130"):
        main(train_arguments(tmp_path))
    assert read_checkpoint(tmp_path / "model_last.pth").training["steps_done"] == stop_after
    main(train_arguments(tmp_path, flags=["--resume"]))
    assert_same_run(tmp_path, finished_run)
    for key in ("lr", "coco_100/AP"):
        resumed, unbroken = ([row[key] for row in metrics(run) if key in row] for run in (tmp_path, finished_run))
        assert resumed == unbroken


def test_kill_9_while_a_checkpoint_is_written_loses_nothing(train_arguments, finished_run, tmp_path):
    command = [sys.executable, ROOT / "train_net.py", *train_arguments(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while not ((tmp_path / "model_last.pth").exists() and list(tmp_path.glob(".model_*.partial"))):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.0005)
        process.kill()
        assert process.stderr.read() == b""
    assert all(read_checkpoint(path) for path in tmp_path.glob("model_*.pth"))
    main(train_arguments(tmp_path, flags=["--resume"]))
    assert_same_run(tmp_path, finished_run)


def test_a_full_disk_ends_the_run_with_one_line_and_the_last_checkpoint_whole(
    train_arguments, finished_run, tmp_path, monkeypatch
):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch:
        before_step(patch, lambda t: t.iter == 4 and resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1])))
        try:
            message = error_of(main, *train_arguments(tmp_path))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write {tmp_path}/model_" in message and not list(tmp_path.glob(".*partial"))
    main(train_arguments(tmp_path, flags=["--resume"]))
    assert_same_run(tmp_path, finished_run)


def test_a_second_run_does_not_overwrite_the_first(train_arguments, finished_run):
    before = {path: path.read_bytes() for path in finished_run.iterdir() if path.is_file()}
    assert "--resume" in error_of(main, *train_arguments(finished_run, "train.seed=1"))
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("dataloader.train.batch_size=2", "dataloader.train.batch_size (4, now 2)"),
        ("model.input_size=96", "model.input_size (64, now 96)"),
        ("optimizer.lr=0.01", "optimizer.lr (0.001, now 0.01)"),
        ("dataloader.train.dataset={other}", "the training data"),
    ],
)
def test_resuming_after_a_change_is_refused_by_name(scenes, train_arguments, finished_run, tmp_path, change, named):
    shutil.copy(finished_run / "model_last.pth", tmp_path)
    other = shutil.copytree(scenes, tmp_path / "other")
    write_image(other / "train" / "synthetic_0001.jpg", 128, 128)
    assert named in error_of(main, *train_arguments(tmp_path, change.format(other=other), flags=["--resume"]))


def test_resuming_with_more_epochs_goes_on(train_arguments, finished_run, tmp_path):
    shutil.copy(finished_run / "model_last.pth", tmp_path)
    main(train_arguments(tmp_path, "train.epochs=4", flags=["--resume"]))
    assert read_checkpoint(tmp_path / "model_last.pth").training["steps_done"] == 12


def test_our_own_recipe_learns(quick_run):
    assert metrics(quick_run)[-1]["coco_100/AP50"] > 70


def test_our_own_recipe_resumes_bit_for_bit(train_arguments, tmp_path, monkeypatch):
    main(train_arguments(tmp_path / "unbroken", config=QUICK_CONFIG))
    before_step(monkeypatch, lambda trainer: trainer.iter == 3 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit, match="130"):
        main(train_arguments(tmp_path / "run", config=QUICK_CONFIG))
    main(train_arguments(tmp_path / "run", flags=["--resume"], config=QUICK_CONFIG))
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_a_run_that_ran_out_of_memory_evaluating_is_saved_and_evaluates_when_resumed(
    train_arguments, finished_run, tmp_path, monkeypatch
):
    def too_large(*_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr("aqfnet_d2.engine.training._saves_before_evaluating", lambda device: True)
        before_step(patch, lambda t: t.iter == 8 and patch.setattr("aqfnet_d2.engine.evaluation._run", too_large))
        assert "ran out of memory" in error_of(main, *train_arguments(tmp_path))
    assert read_checkpoint(tmp_path / "model_last.pth").training["steps_done"] == 9
    main(train_arguments(tmp_path, flags=["--resume"]))
    assert_same_run(tmp_path, finished_run)


def test_overflows_in_a_row_end_the_run_with_the_cause(train_arguments, tmp_path):
    message = error_of(main, *train_arguments(tmp_path, "model.criterion.weights.l1=1e39", "train.epochs=10"))
    assert "12 steps in a row overflowed" in message and "loss_l1" in message
    assert all(value.isfinite().all() for value in read_checkpoint(tmp_path / "model_last.pth").weights.values())


def test_damaged_images_are_skipped_and_counted_and_batch_size_1_trains(scenes, train_arguments, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    for split in ("train", "val"):
        path = data / split / "synthetic_0001.jpg"
        path.write_bytes(path.read_bytes()[:1500])
    settings = [f"dataloader.train.dataset={data}", "dataloader.train.batch_size=1", "train.epochs=1"]
    main(train_arguments(tmp_path / "run", *settings))
    last, log = metrics(tmp_path / "run")[-1], (tmp_path / "run" / "log.txt").read_text()
    assert (last["damaged_images"], last["skipped_steps"]) == (1, 0)
    assert "train/synthetic_0001.jpg: the image is damaged" in log and "4 of 5 images" in log


def test_memory_levels_off_over_hundreds_of_steps_with_workers_and_evaluation(train_arguments, tmp_path, monkeypatch):
    pages = []
    before_step(monkeypatch, lambda _: pages.append(int(Path("/proc/self/statm").read_text().split()[1])))
    small = ["model.backbone.context=null", "model.decoder.layers=1", "dataloader.train.batch_size=2"]
    periods = ["train.epochs=35", "train.eval_period=3", "train.checkpoint_period=10", "train.log_period=20"]
    main(train_arguments(tmp_path, *small, *periods, "dataloader.train.workers=1"))
    assert len(pages) == 210
    assert (max(pages[-50:]) - max(pages[:100])) * os.sysconf("SC_PAGE_SIZE") < 30e6


def test_evaluating_again_after_a_label_changes_gives_the_new_score(scenes, finished_run, train_arguments, tmp_path):
    labels = shutil.copytree(scenes / "val", tmp_path / "val") / "annotations.json"
    settings = [f"dataloader.test.dataset={labels}", f"train.init_checkpoint={finished_run / 'model_final.pth'}"]

    def evaluate():
        main(train_arguments(tmp_path, *settings, flags=["--eval-only"]))
        return json.loads((tmp_path / "inference" / "scores.json").read_text())

    assert evaluate() == json.loads((finished_run / "scores.json").read_text())
    results = json.loads((tmp_path / "inference" / "coco_results.json").read_text())
    labels.write_text(json.dumps(json.loads(labels.read_text()) | {"annotations": results}))
    assert evaluate()["coco_500"]["AP50"] > 95


@pytest.mark.parametrize("ids", [[1], [0, 1], [3, 7]])
def test_results_carry_the_original_category_ids(train_arguments, tmp_path, ids):
    labels = [[(category, [10 + 30 * i, 10, 20, 20]) for i, category in enumerate(ids)]] * 5
    data = f"dataloader.train.dataset={write_coco(tmp_path / 'data', {i: f'class {i}' for i in ids}, labels)}"
    main(train_arguments(tmp_path / "run", data, "train.epochs=1"))
    main(train_arguments(tmp_path / "run", data, flags=["--eval-only"]))
    results = json.loads((tmp_path / "run" / "inference" / "coco_results.json").read_text())
    assert results and {row["category_id"] for row in results} <= set(ids)
    assert read_checkpoint(tmp_path / "run" / "model_final.pth").architecture["class_ids"] == ids


@pytest.mark.parametrize("classes", [10, 1])
def test_other_classes_reset_the_class_layers_and_nothing_else(tmp_path, caplog, classes):
    source = tiny_model(classes=list(map(str, range(366))), seed=1)
    save_model(source, tmp_path / "source.pth")
    model = tiny_model(classes=list(map(str, range(classes))))
    initialise(model, str(tmp_path / "source.pth"))
    assert f"Its 366 classes are not these {classes}. Reset: decoder.class_heads.0," in caplog.text
    assert all(torch.equal(v, source.state_dict()[k]) for k, v in model.state_dict().items() if "class_" not in k)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.decoder.layers=3", "decoder.layers.2.* is missing"),
        ("model.decoder.hidden=64", r"is \[384, 96\], not \[64, 96\]"),
        ("model.pixel_std=[1,1,1]", "needs model.pixel_std"),
    ],
)
def test_any_other_mismatch_is_an_error(weights, override, message):
    with pytest.raises(InputError, match=message):
        initialise(tiny_model(override), str(weights))


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("train.epoch=3", "unknown config key train.epoch; did you mean epochs?"),
        ("modle.input_size=3", "unknown config key modle.input_size"),
        ("model.decoder.layer=3", "did you mean layers?"),
        ("train.epochs=many", "train.epochs=many: expected a number"),
        ("train.epochs=0", "train.epochs=0: it is too small"),
        ("dataloader.train.batch_size=2.5", "expected a whole number"),
        ("train.epochs", "key=value"),
        ("model.input_size=-5", "input size -5"),
        ("model.adaptive.budgets=[300]", "model.adaptive.budgets needs"),
        ("train.device=tpu", "'tpu'"),
        ("train.precision=fp8", "'fp8'"),
        ("train.best_metric=mAP", "train.best_metric=mAP"),
        ("train.init_checkpoint=absent/model.pth", "absent/model.pth: no such checkpoint"),
        ("dataloader.train.dataset=absent.json", "absent.json: no such file"),
        ("dataloader.train.dataset=visdrone_train", "VisDrone2019-DET-train: no such folder"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(train_arguments, tmp_path, monkeypatch, override, named):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    assert named in error_of(main, *train_arguments(tmp_path, override))


def test_a_missing_or_broken_config_is_named(tmp_path):
    assert "absent.py: no such config file" in error_of(main, "--config-file", "absent.py")
    (broken := tmp_path / "broken.py").write_text(TINY_CONFIG.read_text() + "\ntrain.epochs = undefined\n")
    assert f"{broken}: NameError" in error_of(main, "--config-file", broken)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train.epoch = 3", "unknown config key train.epoch; did you mean epochs?"),
        ("model.backbone.context[1].width = 3", "unknown config key model.backbone.context.1.width"),
        ("del dataloader.train.dataset", "the config key dataloader.train.dataset is missing"),
        ("train.seed = 'one'", "train.seed=one: expected a whole number"),
    ],
)
def test_a_wrong_key_in_a_config_file_is_named(tmp_path, line, message):
    (config := tmp_path / "mine.py").write_text(f"{TINY_CONFIG.read_text()}\n{line}\n")
    assert f"{config}: {message}" in error_of(main, "--config-file", config)


def test_the_schedule_warms_up_holds_decays_and_holds():
    schedule = FlatCosine(warmup_steps=500, flat_epochs=40, decay_end_epochs=72, final=0.5)
    steps = [0, 249, 499, 4000, 5600, 7200, 7999]
    assert [schedule(Moment(step, step / 8000, 80)) for step in steps] == pytest.approx(
        [0.002, 0.5, 1, 1, 0.75, 0.5, 0.5]
    )

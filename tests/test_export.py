import os
import subprocess
import sys
import tempfile
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import AWKWARD_NAMES, save_model
from helpers import (
    QUICK_CONFIG,
    ROOT,
    TINY_CONFIG,
    error_of,
    random_images,
    random_picture,
    rows_of,
    set_distance,
    stirred,
    tiny_model,
)
from onnxruntime.transformers.float16 import convert_float_to_float16

import aqfnet_d2
from aqfnet_d2 import InputError, Predictor
from aqfnet_d2.checkpoint import Checkpoint, write_checkpoint
from aqfnet_d2.cli import main
from aqfnet_d2.components import describe
from aqfnet_d2.deploy import on_openvino
from aqfnet_d2.deploy.export import TOLERANCE, _difference
from aqfnet_d2.deploy.int8 import Int8Trial
from aqfnet_d2.deploy.rewrites.graph import nodes
from aqfnet_d2.runtime.hardware import pick_dtype


@pytest.fixture(scope="module")
def exported(weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    main(["export", "--weights", str(weights), "--out", str(path), "--size", "160x96"])
    return path


@pytest.fixture(scope="module")
def exported_quick(quick_run, tmp_path_factory):
    return aqfnet_d2.export(quick_run / "model_best.pth", tmp_path_factory.mktemp("export") / "quick.onnx").path


def run(model, images):
    return onnxruntime.InferenceSession(model).run(None, {"images": images.permute(0, 2, 3, 1).numpy()})


def test_one_file_that_holds_no_local_paths(exported):
    model = onnx.load(exported)
    assert list(exported.parent.iterdir()) == [exported] and str(ROOT).encode() not in exported.read_bytes()
    assert model.opset_import[0].version >= 17 and "LayerNormalization" in {node.op_type for node in model.graph.node}


@pytest.mark.parametrize("batch", [1, 3])
def test_any_batch_size_gives_pytorchs_padded_rows(exported, weights, batch):
    images = random_images(batch, 96, 160)
    boxes, scores, _, counts, _ = run(exported, images)
    expected = Predictor(weights).runtime.run(images)
    assert boxes.shape == (batch, 32, 4) and counts.tolist() == expected.counts.tolist()
    assert all(not row[count:].any() for row, count in zip(scores, counts, strict=True))
    np.testing.assert_allclose(scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_predictor_opens_it_with_its_names_and_threshold(exported, weights, runtime):
    ours, theirs = Predictor(exported, runtime=runtime, precision="fp32"), Predictor(weights, input_size=(96, 160))
    assert (ours.class_names, ours.class_ids, ours.threshold) == (AWKWARD_NAMES, [1, 2, 3], 0.02)
    ours.threshold = theirs.threshold = 0
    pictures = [random_picture(120, 200, seed) for seed in range(3)]
    for first, second in zip(ours(pictures), theirs(pictures), strict=True):
        assert set_distance(rows_of(first["instances"]), rows_of(second["instances"])) < 1e-3
    assert sys.modules.get("openvino_telemetry") is None


def test_a_files_samples_are_looked_up_in_a_table_as_a_checkpoints_are(exported, weights):
    from_checkpoint = Predictor(weights, runtime="openvino", input_size=(96, 160)).runtime.run
    for run in (Predictor(exported).runtime.run, from_checkpoint):
        with mock.patch.object(on_openvino, "compile_model", wraps=on_openvino.compile_model) as compiling:
            run(random_images(1, 96, 160))
        decoder = compiling.call_args.args[0]
        assert nodes(decoder, "EmbeddingBagPackedSum") and not nodes(decoder, "GridSample")


def test_onnx_runtime_keeps_no_record_for_its_makers(exported, tmp_path):
    script = f"import aqfnet_d2; aqfnet_d2.Predictor({str(exported)!r}, runtime='onnxruntime')"
    subprocess.run([sys.executable, "-c", script], env={"HOME": tmp_path, "PATH": os.environ["PATH"]}, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))


def test_a_native_scale_model_is_exported_for_its_typical_frame(tmp_path):
    model = stirred(tiny_model("model.native_scale=1.0", "model.backbone.context=null", "model.decoder.layers=1"))
    write_checkpoint(Checkpoint(describe(model), model.state_dict(), 0.0, frame_size=[96, 160]), tmp_path / "m.pth")
    main(["export", "--weights", str(tmp_path / "m.pth"), "--out", str(tmp_path / "m.onnx")])
    predictors = Predictor(tmp_path / "m.pth"), Predictor(tmp_path / "m.onnx", precision="fp32")
    expected, actual = (rows_of(predictor(random_picture(96, 160))["instances"]) for predictor in predictors)
    assert len(actual) >= 20 * 96 * 160 / 64**2 and set_distance(actual, expected) < 1e-3


def test_our_own_model_runs_each_images_own_number_of_queries_in_the_file(quick_run, exported_quick, scenes):
    weights, files = quick_run / "model_best.pth", sorted((scenes / "val").glob("*.jpg"))
    expected = [result["instances"] for result in Predictor(weights, 0, runtime="pytorch")(files)]
    assert len(set(map(len, expected))) > 1
    for runtime in ("onnxruntime", "openvino"):
        results = Predictor(exported_quick, 0, runtime=runtime, precision="fp32")(files)
        assert all(
            set_distance(rows_of(r["instances"]), rows_of(e)) < 1e-3 for r, e in zip(results, expected, strict=True)
        )


def test_it_survives_fp16(exported):
    half, images = convert_float_to_float16(onnx.load(exported), keep_io_types=True), random_images(2, 96, 160)
    (boxes, scores, *_), (expected_boxes, expected_scores, *_) = (
        run(half.SerializeToString(), images),
        run(exported, images),
    )
    assert np.isfinite(boxes).all() and abs(scores - expected_scores).mean() < 2e-3
    assert torch.cdist(torch.tensor(boxes), torch.tensor(expected_boxes)).amin(2).median() < 5e-3


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_a_damaged_file_is_named(exported, tmp_path, runtime):
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut.onnx: damaged"):
        Predictor(tmp_path / "cut.onnx", runtime=runtime)


def test_export_cannot_overwrite_its_checkpoint(weights):
    assert "must end in .onnx" in error_of(main, "export", "--weights", weights, "--out", weights)


def test_a_missing_extra_says_how_to_install_it(exported, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[openvino\]\""):
        Predictor(exported, runtime="openvino")


@pytest.mark.skipif(pick_dtype("auto", torch.device("cpu")) != torch.bfloat16, reason="this CPU has no bf16")
@pytest.mark.parametrize("config", [TINY_CONFIG, QUICK_CONFIG])
def test_openvino_keeps_coordinates_out_of_bf16(config, tmp_path):
    wide = ["model.decoder.hidden=512", "model.decoder.layers=1", "model.native_scale=null", "model.input_size=640"]
    model = tiny_model(*wide, "model.num_queries=32", config=config)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.detector.train()(random_images(2, 128, 128))
    save_model(model, tmp_path / "m.pth")
    # A fresh model's boxes lie on the centres of cells, which bf16 would miss by up to a pixel.
    boxes = Predictor(tmp_path / "m.pth", 0, runtime="openvino")(random_picture(640, 640))["instances"].pred_boxes
    whole = boxes[((boxes.tensor > 0) & (boxes.tensor < 640)).all(1)]
    assert len(whole) >= 4 and ((whole.get_centers() + 2) % 4 - 2).abs().max() < 0.02


def test_the_export_check_allows_only_the_spare_queries_that_it_is_given(weights):
    rows = Predictor(weights).runtime.run(random_images(2))
    miscounted = rows._replace(counts=rows.counts + 1)
    assert _difference(rows, miscounted, 0) > TOLERANCE > _difference(rows, miscounted, 1)


def test_int8_is_written_only_if_it_pays(quick_run, exported_quick, scenes, tmp_path, monkeypatch):
    weights, out = quick_run / "model_best.pth", tmp_path / "int8.onnx"
    monkeypatch.setattr("aqfnet_d2.commands.exporting.as_onnx", lambda *_: (exported_quick.read_bytes(), 0.0))
    monkeypatch.setattr("aqfnet_d2.commands.exporting.speed_up", lambda *_: 1.29)
    message = error_of(main, "export", "--weights", weights, "--out", out, "--int8", scenes)
    assert "1.29 times the speed" in message and not list(tmp_path.iterdir())

    monkeypatch.setattr(Int8Trial, "pays", True)
    trial = aqfnet_d2.export_int8(weights, scenes, out).trial
    assert trial.plain_ap > 10 and trial.ap > 0.8 * trial.plain_ap
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(out).graph.node}
    assert tempfile.gettempdir().encode() not in out.read_bytes()
    picture = next((scenes / "val").glob("*.jpg"))
    rows = [rows_of(Predictor(out, 0, runtime=name)(picture)["instances"]) for name in ("onnxruntime", "openvino")]
    assert torch.cdist(rows[0][:1, :4], rows[1][:, :4]).min() < 0.02


@pytest.mark.parametrize("speed_up, ap, pays", [(1.3, 49.0, True), (1.29, 51.0, False), (2.0, 48.9, False)])
def test_int8_must_be_both_quicker_and_as_right(speed_up, ap, pays):
    assert Int8Trial(speed_up, 50.0, ap).pays == pays

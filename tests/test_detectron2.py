"""The model among Detectron2's stock parts."""

import numpy as np
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import LazyCall as L
from detectron2.config import get_cfg, instantiate
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    MetadataCatalog,
    build_detection_test_loader,
    build_detection_train_loader,
)
from detectron2.data import transforms as T
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultPredictor, SimpleTrainer
from detectron2.evaluation import COCOEvaluator, inference_on_dataset
from detectron2.layers import ShapeSpec
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.meta_arch.retinanet import RetinaNet, RetinaNetHead
from detectron2.utils.events import EventStorage
from detectron2.utils.visualizer import Visualizer
from helpers import TINY_CONFIG, random_picture, rows_of, set_distance, shared, tiny_model, training_input
from pycocotools.coco import COCO

from aqfnet_d2 import AQFNet, InputError, Predictor, register_dataset
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.evaluation import DetectionEvaluator
from aqfnet_d2.engine import load_config


def yacs_config(weights, **inputs):
    cfg = get_cfg()
    cfg.MODEL.META_ARCHITECTURE, cfg.MODEL.WEIGHTS, cfg.MODEL.DEVICE = "AQFNet", str(weights), "cpu"
    cfg.INPUT.update(inputs)
    return cfg


def test_default_predictor_needs_three_keys_and_visualizer_draws_its_result(weights):
    predictor, picture = DefaultPredictor(yacs_config(weights)), random_picture(90, 120)
    instances = predictor(picture)["instances"]
    assert isinstance(predictor.model, AQFNet) and instances.image_size == (90, 120) and len(instances) >= 20
    drawn = Visualizer(picture).draw_instance_predictions(instances).get_image()
    assert drawn.shape == picture.shape and (drawn != picture).any()


def test_predictor_yaml_gives_the_pairs_that_predictor_chooses_from(finished_run):
    cfg, picture = get_cfg(), random_picture(90, 120)
    cfg.merge_from_file(str(finished_run / "predictor.yaml"))
    pairs = DefaultPredictor(cfg)(picture)["instances"]
    queries = Predictor(finished_run / "model_best.pth", threshold=0)(picture)["instances"]
    torch.testing.assert_close(rows_of(pairs)[0], rows_of(queries)[0])


def test_input_format_and_16_bit_arrays_are_honoured(weights):
    bgr, rgb = (DefaultPredictor(yacs_config(weights, FORMAT=order, MIN_SIZE_TEST=0)) for order in ("BGR", "RGB"))
    picture = random_picture()
    assert set_distance(rows_of(bgr(picture)["instances"]), rows_of(rgb(picture)["instances"])) == 0
    counts = picture.astype(np.uint16) * 2 + 18000
    torch.testing.assert_close(bgr(counts)["instances"].scores[0], Predictor(weights, 0)(counts)["instances"].scores[0])


def test_default_predictor_names_a_missing_checkpoint():
    with pytest.raises(InputError, match="absent.pth: no such checkpoint"):
        DefaultPredictor(yacs_config("absent.pth"))


def test_simple_trainer_dataset_mapper_checkpointer_and_coco_evaluator(scenes, tmp_path):
    register_dataset("stock_train", scenes)
    model = tiny_model(classes=MetadataCatalog.get("stock_train").thing_classes)
    steps = [T.ResizeShortestEdge([80, 120], sample_style="range"), T.RandomFlip()]
    mapper = DatasetMapper(is_train=True, augmentations=steps, image_format="BGR")
    loader = build_detection_train_loader(DatasetCatalog.get("stock_train"), mapper=mapper, total_batch_size=2)
    trainer = SimpleTrainer(model, loader, torch.optim.AdamW(model.parameters(), 1e-3))
    trainer.train(0, 100)
    losses = [value for value, _ in trainer.storage.history("loss_giou").values()]
    assert np.mean(losses[-10:]) < np.mean(losses[:10])

    DetectionCheckpointer(model, str(tmp_path)).save("stock")
    DetectionCheckpointer(model := tiny_model(classes=model.class_names, seed=1)).load(str(tmp_path / "stock.pth"))
    mapper = DatasetMapper(is_train=False, augmentations=[], image_format="BGR")
    loader = build_detection_test_loader(DatasetCatalog.get("stock_train"), mapper=mapper)
    stock = inference_on_dataset(model, loader, COCOEvaluator("stock_train", output_dir=str(tmp_path)))["bbox"]
    ours = inference_on_dataset(model, loader, DetectionEvaluator("stock_train"))["coco_100"]
    assert stock["AP50"] > 0 and (ours["AP"], ours["AP50"]) == pytest.approx((stock["AP"], stock["AP50"]), abs=1e-3)


def test_the_hybrid_encoder_is_a_backbone_for_retinanet():
    config = L(RetinaNet)(
        backbone=load_config(TINY_CONFIG).model.backbone,
        head=L(RetinaNetHead)(
            input_shape=[L(lambda: ShapeSpec(channels=96))()] * 3, num_classes=3, conv_dims=[96], num_anchors=1
        ),
        head_in_features=["p3", "p4", "p5"],
        anchor_generator=L(DefaultAnchorGenerator)(
            sizes=[[16], [32], [64]], aspect_ratios=[1.0], strides=[8, 16, 32], offset=0.5
        ),
        box2box_transform=L(Box2BoxTransform)(weights=[1.0, 1.0, 1.0, 1.0]),
        anchor_matcher=L(Matcher)(thresholds=[0.4, 0.5], labels=[0, -1, 1], allow_low_quality_matches=True),
        num_classes=3,
        pixel_mean=[0.0, 0.0, 0.0],
        pixel_std=[255.0, 255.0, 255.0],
        test_score_thresh=0.0,
    )
    model = instantiate(config)
    with EventStorage():
        sum(model([training_input([[5.0, 5, 25, 25]], [1], seed) for seed in range(2)]).values()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.backbone.parameters())
    assert len(model.eval()([{"image": torch.zeros(3, 70, 100)}])[0]["instances"]) > 0


def test_visdrone_is_registered_and_read_as_downloaded(monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(shared("data/visdrone-mini")))
    assert len(DatasetCatalog.get("visdrone_train")) == 462 and len(DatasetCatalog.get("visdrone_val")) == 132
    assert MetadataCatalog.get("visdrone_test").thing_classes[3] == "car"


def test_a_data_set_that_a_lab_registered_is_read_like_our_own():
    folder = shared("data/hit-uav")
    register_coco_instances("lab_val", {}, str(folder / "annotations" / "val.json"), str(folder / "val"))
    theirs, ours = load_split("lab_val", "val"), load_split(folder, "val")
    assert (theirs.class_names, theirs.class_ids) == (ours.class_names, ours.class_ids)
    assert all(np.array_equal(a.boxes, b.boxes) for a, b in zip(theirs.records, ours.records, strict=True))
    assert COCO.__module__ == "pycocotools.coco"  # Our scorer must not have swapped pycocotools out.

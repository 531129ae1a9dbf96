"""Our side of each case, through the interfaces that users call."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from detectron2.config import get_cfg, instantiate
from detectron2.engine import DefaultPredictor
from omegaconf import DictConfig

from aqfnet_d2 import Predictor, predict
from aqfnet_d2.data import Moment, TrainLoader
from aqfnet_d2.datasets.evaluation.coco import coco_precision
from aqfnet_d2.datasets.evaluation.visdrone import visdrone_scores
from aqfnet_d2.datasets.readers import read_dataset
from aqfnet_d2.engine.config import apply_overrides, common_config
from aqfnet_d2.engine.parts import build_model, build_step
from aqfnet_d2.heap import keep_freed_memory
from aqfnet_d2.pictures import read_picture
from aqfnet_d2.runtime.replay import to_device
from aqfnet_d2.runtime.resize import Framing
from benchmarks.workload import Job, Workload


def network(work: Workload, batch: int, model: str = "aqfnet_m", side: int | None = None, compile: bool = False) -> Job:
    run = Predictor(work.weights(model), device=str(work.device), runtime="pytorch", compile=compile).runtime.run
    images = work.images(batch, side)
    return Job(lambda: run(images), batch)


def exported(work: Workload, runtime: str, model: str = "aqfnet_m") -> Job:
    run, images = (
        Predictor((work.weights if runtime == "openvino" else work.onnx)(model), runtime=runtime).runtime.run,
        work.images(1).cpu(),
    )
    return Job(lambda: run(images), 1)


def files_to_boxes(work: Workload, files: int) -> Job:
    predictor, paths = (
        Predictor(work.weights("aqfnet_m"), device=str(work.device), runtime="pytorch", tile=False),
        work.files(files),
    )
    return Job(lambda: predictor(paths), files)


def predict_command(work: Workload, model: str, runtime: str | None, pictures: bool) -> Job:
    keep_freed_memory()
    paths, out = [record.file_name for record in work.split.records[:300]], work.scratch / "predicted"
    options: dict[str, Any] = {"pictures": pictures, "runtime": runtime, "device": str(work.device), "tile": False}
    return Job(lambda: predict(work.weights(model), paths, out, threshold=0.9, **options), len(paths))


def default_predictor(work: Workload) -> Job:
    cfg = get_cfg()
    cfg.MODEL.update(META_ARCHITECTURE="AQFNet", WEIGHTS=str(work.weights("aqfnet_m")), DEVICE=str(work.device))
    cfg.INPUT.MIN_SIZE_TEST = 0
    predictor, picture = DefaultPredictor(cfg), read_picture(work.files(1)[0])
    return Job(lambda: predictor(picture), 1)


def _loader(work: Workload, cfg: DictConfig, batch: int, cache_gb: float | None = None, images: int = 0) -> TrainLoader:
    return TrainLoader(
        records=work.records(images) or work.split.records,
        framing=Framing((work.side, work.side), cfg.model.native_scale),
        seed=0,
        batch_size=batch,
        augmentation=instantiate(cfg.dataloader.train.augmentation),
        cache_gb=cache_gb,
    )


def _config(work: Workload, model: str = "aqfnet_m", *overrides: str) -> DictConfig:
    cfg = common_config("hires_recipe" if model.startswith("quick") else "recipe")
    cfg.model = common_config("models")[model]
    return apply_overrides(cfg, [f"train.device={work.device}", f"model.input_size={work.side}", *overrides])


def _moments() -> Iterator[Moment]:
    return (Moment(iteration, 0.0, 1.0) for iteration in count())


def training(work: Workload, batch: int, model: str = "aqfnet_m", compile: bool = False) -> Job:
    keep_freed_memory()
    cfg = _config(work, model, f"train.compile={compile}")
    torch.backends.cudnn.benchmark = cfg.train.cudnn_benchmark
    step = build_step(cfg, build_model(cfg, work.split.class_names, work.split.class_ids), steps=1)
    batches, rng = _loader(work, cfg, batch).batches(_moments(), work.device), np.random.default_rng(0)
    return Job(lambda: step(*next(batches)[:2], 0.1, rng), batch)


@torch.no_grad()
def loss(work: Workload, boxes: int) -> Job:
    model, targets = instantiate(_config(work).model).to(work.device).train(), work.targets(16, boxes)
    noised, denoised = model.criterion.noise(targets, 10, np.random.default_rng(0))
    model.detector.adaptive.budgets.fill_(400)  # The dearest case.
    outputs, criterion = model.detector(work.images(16, 160), to_device(noised, work.device)), model.criterion
    return Job(lambda: criterion(outputs, to_device(criterion.supervise(outputs, targets, denoised), work.device)), 16)


def loading(work: Workload, cached: bool) -> Job:
    torch.set_num_threads(1)
    loader, iterations = _loader(work, _config(work), 32, None if cached else 0, images=32), _moments()
    return Job(lambda: loader[next(iterations)], 32)


def scoring(work: Workload, protocol: str, images: int = 548) -> Job:
    records, found = work.scored_images(images)
    if protocol == "visdrone":
        return Job(lambda: visdrone_scores(records, found), images)
    return Job(lambda: coco_precision(records, found, len(work.split.class_names)), images)


def label_files(work: Workload, files: int) -> Job:
    folder = work.scratch / f"labels_{files}"
    for part in ("images", "annotations"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for index, record in enumerate(work.records(files)):
        if not (image := folder / "images" / f"{index}.jpg").exists():
            rows = zip(record.boxes.tolist(), record.classes, strict=True)
            text = "".join(f"{x:g},{y:g},{r - x:g},{b - y:g},1,{c % 10 + 1},0,0\n" for (x, y, r, b), c in rows)
            (folder / "annotations" / f"{index}.txt").write_text(text)
            image.symlink_to(record.file_name)
    return Job(lambda: read_dataset(folder), files)

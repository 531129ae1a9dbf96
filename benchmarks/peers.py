"""The peers' side of each case: `transformers`' D-FINE-M as its users run it, torchvision and pycocotools."""

from typing import Any

import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2
from transformers import DFineConfig, DFineForObjectDetection, HGNetV2Config, RTDetrImageProcessor

from aqfnet_d2.datasets.evaluation.coco import coco_results
from aqfnet_d2.datasets.records import Record
from aqfnet_d2.detections import Detections
from benchmarks.workload import Job, Workload


def dfine_m(work: Workload) -> Any:
    widths = [96, 384, 768, 1536]
    backbone: dict[str, Any] = {"stem_channels": [3, 24, 32], "stage_mid_channels": [32, 64, 128, 256]}
    backbone |= {"stage_in_channels": [32, *widths[:3]], "stage_out_channels": widths, "hidden_sizes": widths}
    backbone |= {"stage_num_blocks": [1, 1, 3, 1], "stage_numb_of_layers": [4] * 4, "out_indices": [2, 3, 4]}
    head: dict[str, Any] = {"depth_mult": 0.67, "decoder_layers": 4, "decoder_n_points": [3, 6, 3]}
    head |= {"encoder_in_channels": widths[1:], "freeze_backbone_batch_norms": False, "num_labels": 10}
    config = DFineConfig(backbone_config=HGNetV2Config(**backbone, use_learnable_affine_block=True), **head)
    model: Any = DFineForObjectDetection(config)
    return model.to(work.device)


def _half(work: Workload) -> torch.autocast:
    return torch.autocast(work.device.type, torch.float16, enabled=work.on_gpu)


def network(work: Workload, batch: int, side: int | None = None) -> Job:
    model, dtype = dfine_m(work).eval(), torch.float16 if work.on_gpu else torch.float32
    model, images = model.to(dtype), (work.images(batch, side) / 255).to(dtype).contiguous()
    return Job(torch.inference_mode()(lambda: model(pixel_values=images)), batch)


def files_to_boxes(work: Workload, files: int, decoded: bool = False) -> Job:
    model, paths, batch = dfine_m(work).eval(), work.files(files), 16 if work.on_gpu else 1
    processor: Any = RTDetrImageProcessor()
    ready = [Image.open(path).convert("RGB") for path in paths if decoded]

    @torch.inference_mode()
    def run() -> None:
        for start in range(0, files, batch):
            images = ready or [Image.open(path).convert("RGB") for path in paths[start : start + batch]]
            with _half(work):
                outputs = model(**processor(images=images, return_tensors="pt").to(work.device))
            processor.post_process_object_detection(outputs, target_sizes=[image.size[::-1] for image in images])

    return Job(run, files)


class _Augmented(Dataset[Any]):
    """D-FINE's augmentation, in torchvision."""

    def __init__(self, records: list[Record], side: int) -> None:
        self.records = records
        self.side = side
        self.steps = v2.Compose(
            [
                v2.RandomApply([v2.RandomPhotometricDistort()], 0.5),
                v2.RandomZoomOut(fill=0),
                v2.RandomApply([v2.RandomIoUCrop()], 0.8),
                v2.SanitizeBoundingBoxes(),
                v2.RandomHorizontalFlip(),
                v2.Resize((side, side)),
                v2.SanitizeBoundingBoxes(),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.ConvertBoundingBoxFormat("CXCYWH"),
            ]
        )

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Any:
        record = self.records[index]
        corners = torch.from_numpy(record.boxes).float()
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(record.height, record.width))
        labels = {"boxes": boxes, "labels": torch.from_numpy(record.classes % 10)}
        image, labels = self.steps(Image.open(record.file_name).convert("RGB"), labels)
        return image, {"boxes": labels["boxes"] / self.side, "class_labels": labels["labels"]}


def loading(work: Workload) -> Job:
    torch.set_num_threads(1)
    samples = _Augmented(work.records(32), work.side)
    return Job(lambda: torch.stack([samples[index][0] for index in range(32)]), 32)


def training(work: Workload, batch: int) -> Job:
    model = dfine_m(work).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5)
    scaler = torch.amp.GradScaler(work.device.type, enabled=work.on_gpu)
    samples = _Augmented(work.records(50_000), work.side)
    batches = iter(DataLoader(samples, batch, num_workers=8 * work.on_gpu, collate_fn=list, pin_memory=work.on_gpu))

    def run() -> None:
        images, labels = zip(*next(batches), strict=True)
        on_device = [{key: value.to(work.device) for key, value in item.items()} for item in labels]
        with _half(work):
            total = model(pixel_values=torch.stack(images).to(work.device), labels=on_device).loss
        optimizer.zero_grad()
        scaler.scale(total).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        scaler.step(optimizer)
        scaler.update()

    return Job(run, batch)


@torch.no_grad()
def loss(work: Workload, boxes: int) -> Job:
    model, targets, calls = dfine_m(work).train(), work.targets(16, boxes), []
    parts = (torch.from_numpy(values).to(work.device).split(boxes) for values in targets[:2])
    labels = [{"boxes": b, "class_labels": c} for b, c in zip(*parts, strict=True)]
    function = model.loss_function

    def record(*arguments: Any, **options: Any) -> tuple[None, None, None]:
        calls.append(lambda: function(*arguments, **options))
        return None, None, None

    model.loss_function = record
    model(pixel_values=work.images(16, 160) / 255, labels=labels)
    return Job(calls[0], 16)


def scoring(work: Workload, images: int = 548) -> Job:
    records, found = work.scored_images(images)
    ids = range(len(work.split.class_names))
    truths = [Detections(record.boxes, record.areas, record.classes) for record in records]
    rows, results = ([r for i, f in enumerate(part) for r in coco_results(f, i, ids)] for part in (truths, found))
    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": i} for i in range(images)], "categories": [{"id": i} for i in ids]}
    truth.dataset["annotations"] = [
        row | {"id": i, "area": row["score"], "iscrowd": 0} for i, row in enumerate(rows, 1)
    ]
    truth.createIndex()

    def run() -> None:
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()

    return Job(run, images)

"""The config's own sections: each key's type, default and least value. The other sections are lazy calls."""

from dataclasses import dataclass, field
from typing import Any

_TINY = 1e-9


def _number(default: Any, least: float) -> Any:
    return field(default=default, metadata={"least": least})


@dataclass
class Averaging:
    decay: float = _number(0.9999, 0)
    warmup_steps: float = _number(1000, 0)
    span: float | None = _number(None, 0)


@dataclass
class Train:
    output_dir: str = "output/run"
    init_checkpoint: str | None = None
    epochs: float | None = _number(80, _TINY)
    max_iter: int | None = _number(None, 1)
    minutes: float | None = _number(None, _TINY)
    seed: int = _number(0, 0)
    clip_norm: float = _number(0.1, _TINY)
    ema: Averaging = field(default_factory=Averaging)
    eval_period: float | None = _number(None, _TINY)
    checkpoint_period: float | None = _number(None, _TINY)
    log_period: int = _number(20, 1)
    best_metric: str = "coco_100/AP"
    hooks: list[Any] = field(default_factory=list)
    device: str = "auto"
    precision: str = "auto"
    cuda_graphs: bool = True
    cudnn_benchmark: bool = True
    compile: bool | None = None


@dataclass
class TrainData:
    dataset: str
    augmentation: Any
    batch_size: int = _number(8, 1)
    augmentations: list[Any] = field(default_factory=list)
    workers: int | None = _number(None, 0)
    cache_gb: float | None = _number(None, 0)


@dataclass
class TestData:
    dataset: str | None = None
    batch_size: int = _number(8, 1)


@dataclass
class Data:
    train: TrainData
    test: TestData = field(default_factory=TestData)
    evaluator: Any = None


SECTIONS: dict[str, type] = {
    "train": Train,
    "train.ema": Averaging,
    "dataloader": Data,
    "dataloader.train": TrainData,
    "dataloader.test": TestData,
}

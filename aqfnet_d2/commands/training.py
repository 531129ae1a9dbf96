"""`aqfnet train`."""

import copy
import time
from collections.abc import Sequence
from pathlib import Path

from aqfnet_d2.engine import load_config, run
from aqfnet_d2.engine.config import apply_overrides
from aqfnet_d2.engine.defaults import fit_to_data, size_of, starting_config
from aqfnet_d2.engine.launch import Cluster
from aqfnet_d2.engine.run_folder import CONFIG, LAST, RunFolder
from aqfnet_d2.engine.sources import read_splits
from aqfnet_d2.engine.training import TrainedRun
from aqfnet_d2.errors import InputError
from aqfnet_d2.runtime.hardware import pick_device


def train(
    data: str | Path,
    out: str | Path,
    *,
    model: str | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    size: int | tuple[int, int] | None = None,
    weights: str | Path | None = None,
    resume: bool = False,
    device: str | None = None,
    overrides: Sequence[str] = (),
    cluster: Cluster | None = None,
    started: float | None = None,
) -> TrainedRun:
    """Trains on a folder, a label file or a registered name, with settings that suit it.

    Args:
        model: "n", "s" or "m". By default what `weights` is; else "m" on a GPU and "n" on a CPU.
        minutes, epochs: the length. With neither, it suits the data and the hardware.
        size: the input's side, or (height, width).
        weights: a checkpoint, a D-FINE, a timm backbone, or "none". By default, public weights.
        overrides: changes to the config, each as "key=value".
        started: the `time.time()` from which `minutes` count, if not now.
    """
    started, folder = started or time.time(), RunFolder(out)
    if minutes is not None and epochs is not None:
        raise InputError("give the length in minutes or in epochs, not both")
    if model not in (None, "n", "s", "m"):
        raise InputError(f"model {model!r}: use n, s or m")
    folder.refuse_data_folder(str(data))
    folder.refuse_overwriting(resume)  # Before anything is downloaded or read.
    settings = {
        "dataloader.train.dataset": Path(data).resolve() if Path(data).exists() else data,
        "train.output_dir": folder.path.resolve(),
        "train.minutes": minutes if epochs is None else "null",
        "train.epochs": epochs,
        "train.device": device,
        "model.input_size": list(size) if isinstance(size, tuple) else size,
    }
    overrides = [*(f"{key}={value}" for key, value in settings.items() if value is not None), *overrides]

    if resume and (folder.path / LAST).exists():  # By its own config, since defaults follow the machine.
        cfg = load_config(folder.path / CONFIG, overrides)
        if model not in (None, size_of(cfg)):
            raise InputError(f"cannot resume {folder.path}, since this changed: --model ({size_of(cfg)}, now {model})")
        return run(cfg, resume=True, cluster=cluster, started=started)
    default_size = "m" if pick_device(device).type == "cuda" else "n"
    cfg = starting_config(model, None if weights is None else str(weights), default_size, overrides)
    splits = read_splits(apply_overrides(copy.deepcopy(cfg), overrides).dataloader)
    return run(fit_to_data(cfg, splits[0], overrides), resume=resume, cluster=cluster, splits=splits, started=started)

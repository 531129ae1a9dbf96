"""The paper's three data sets, under `$DETECTRON2_DATASETS` (default `./datasets`). They are read on first use."""

from functools import partial

from aqfnet_d2.datasets.catalog import data_root, load_split
from aqfnet_d2.datasets.readers import visdrone
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.datasets.registry import register_lazily
from aqfnet_d2.errors import InputError

CODRONE_CLASSES = [
    *("car", "people", "motor", "truck", "traffic-sign", "traffic-light"),
    *("boat", "bus", "bicycle", "tricycle", "ship", "bridge"),
]


def _load(folder: str, split: str) -> Split:
    path = data_root() / folder
    if not path.is_dir():
        raise InputError(f"{path}: no such folder; set DETECTRON2_DATASETS to the folder that holds {folder}")
    return load_split(path, split, or_only=False)


def register_builtin() -> None:
    for split, suffix in (("train", "train"), ("val", "val"), ("test", "test-dev")):
        visdrone_split = partial(_load, f"VisDrone2019-DET-{suffix}", split)
        register_lazily(f"visdrone_{split}", visdrone_split, dict(enumerate(visdrone.CLASSES, 1)))
        register_lazily(f"codrone_{split}", partial(_load, f"CODrone/{split}", split), dict(enumerate(CODRONE_CLASSES)))
        # PV-DV is private, so its format and the spelling of its classes come from its files.
        register_lazily(f"pvdv_{split}", partial(_load, "PV-DV", split), None)

"""Synthetic scenes as a COCO data set."""

from pathlib import Path

import numpy as np
from PIL import Image

from aqfnet_d2.files import write_json
from aqfnet_d2.synthetic.plant import CLASSES, Plant, make_plant, photograph


def write_scenes(folder: Path, count: int, side: int, seed: int, at_edge: float = 0.0) -> None:
    """The share `at_edge` of the scenes show the plant's edge, as a flight's outer frames do."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    images, annotations = [], list[dict[str, object]]()
    for index in range(count):
        plant = make_plant(side, side, rng.uniform(0.05, 0.6), rng)
        if at_edge and rng.random() < at_edge:
            plant = _with_bare_ground(plant, rng)
        name = f"synthetic_{index:04d}.jpg"
        Image.fromarray(photograph(plant.heat, rng)).save(folder / name, quality=92)
        images.append({"id": index, "file_name": name, "width": side, "height": side})
        for (x1, y1, x2, y2), kind in zip(plant.boxes.tolist(), plant.classes.tolist(), strict=True):
            box = [x1, y1, x2 - x1, y2 - y1]
            annotations.append({"id": len(annotations) + 1, "image_id": index, "category_id": kind + 1, "bbox": box})
    content = {
        "info": {"description": "Synthetic thermal solar-panel scenes"},
        "categories": [{"id": index, "name": name} for index, name in enumerate(CLASSES, 1)],
        "images": images,
        "annotations": annotations,
    }
    write_json(folder / "annotations.json", content)


def _with_bare_ground(plant: Plant, rng: np.random.Generator) -> Plant:
    """Past a slanted line near one side. A scene in which that would touch a defect stays as it is."""
    angle, side = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.08), len(plant.heat)
    y, x = np.indices(plant.heat.shape) - side / 2
    bare = x * np.cos(angle) + y * np.sin(angle) > rng.uniform(0.1, 0.49) * side
    covered = np.array([bare[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in plant.boxes.astype(int)])
    if ((covered > 0) & (covered < 1)).any():
        return plant
    return Plant(np.where(bare, plant.heat.min(), plant.heat), plant.boxes[covered == 0], plant.classes[covered == 0])

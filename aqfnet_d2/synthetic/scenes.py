"""Synthetic scenes as a COCO data set."""

from pathlib import Path

import numpy as np
from PIL import Image

from aqfnet_d2.files import write_json
from aqfnet_d2.synthetic.plant import CLASSES, make_plant, photograph


def write_scenes(folder: Path, count: int, side: int, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    images, annotations = [], list[dict[str, object]]()
    for index in range(count):
        plant = make_plant(side, side, rng.uniform(0.05, 0.6), rng)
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

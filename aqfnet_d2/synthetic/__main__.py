"""Writes the demo's synthetic data: labelled scenes, and a flight over a plant with known defects."""

import argparse
from pathlib import Path

import numpy as np

from aqfnet_d2.files import write_text
from aqfnet_d2.reports.tables import csv_rows
from aqfnet_d2.synthetic.flight import Errors, coordinates_of, write_flight
from aqfnet_d2.synthetic.plant import CLASSES, make_plant
from aqfnet_d2.synthetic.scenes import write_scenes

SIDE = 256

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    write_scenes(out / "synthetic_scenes" / "train", 800, SIDE, seed=0, at_edge=0.6)
    write_scenes(out / "synthetic_scenes" / "val", 60, SIDE, seed=1, at_edge=0.6)

    rng = np.random.default_rng(2)
    plant = make_plant(768, 1280, 0.06, rng)
    write_flight(out / "synthetic_flight", plant, Errors(), rng, (SIDE, SIDE))
    places = coordinates_of((plant.boxes[:, :2] + plant.boxes[:, 2:]) / 2).tolist()
    defects = [
        [CLASSES[kind], latitude, longitude] for kind, (longitude, latitude) in zip(plant.classes, places, strict=True)
    ]
    write_text(out / "synthetic_flight" / "true_defects.csv", csv_rows([["class", "latitude", "longitude"], *defects]))
    print(f"Wrote synthetic scenes, and a synthetic flight over {len(defects)} defects, to {out}.")

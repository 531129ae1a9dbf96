import json
from functools import partial

import numpy as np
import torch
from detectron2.utils import comm
from helpers import QUICK_CONFIG, TINY_CONFIG, error_of, random_images, random_targets, stirred, tiny_model

from aqfnet_d2.engine import load_config, main
from aqfnet_d2.engine.launch import Cluster, launch
from aqfnet_d2.engine.parts import build_step


def gradients_of(batches, out):
    """Each rank takes its share of each batch. What is normalised per device is off: BN, denoising and DDF."""
    cfg, results = load_config(TINY_CONFIG), []
    for counts in batches:
        model = stirred(tiny_model("model.criterion.denoising=null", "model.criterion.weights.ddf=0"))
        step = build_step(cfg, model, steps=1)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                module.eval()
        targets = random_targets(counts)
        mine = np.arange(4).reshape(comm.get_world_size(), -1)[comm.get_rank()]
        rows = np.isin(np.repeat(range(4), counts), mine)
        share = targets._replace(boxes=targets.boxes[rows], classes=targets.classes[rows], counts=targets.counts[mine])
        figures = step(random_images(4)[mine], share, 1.0, np.random.default_rng(0))
        results.append({"keys": list(figures), "gradient": step.flat_gradient})
    torch.save(results, out / f"{comm.get_rank()}_of_{comm.get_world_size()}.pt")


def test_two_processes_get_the_gradients_of_one_on_the_joined_batch(tmp_path):
    job = partial(gradients_of, [[3, 9, 1, 5], [4, 6, 0, 0]], tmp_path)  # In the second, one rank has no objects.
    job()
    launch(job, Cluster(devices_per_machine=2), on_gpu=False)
    alone, first, second = (torch.load(tmp_path / f"{name}.pt") for name in ("0_of_1", "0_of_2", "1_of_2"))
    for expected, one, other in zip(alone, first, second, strict=True):
        assert one["keys"] == other["keys"] and torch.equal(one["gradient"], other["gradient"])
        assert (one["gradient"] - expected["gradient"]).norm() < 1e-3 * expected["gradient"].norm()


def test_two_processes_train_and_score_each_image_once(train_arguments, tmp_path):
    main(train_arguments(tmp_path, "train.epochs=1", flags=["--num-gpus", "2"], config=QUICK_CONFIG))
    assert "5 of 5 images" in (tmp_path / "log.txt").read_text()
    main(train_arguments(tmp_path, flags=["--eval-only"], config=QUICK_CONFIG))
    shared, alone = (json.loads((folder / "scores.json").read_text()) for folder in (tmp_path, tmp_path / "inference"))
    for protocol, scores in alone.items():
        np.testing.assert_allclose(list(shared[protocol].values()), list(scores.values()), atol=1e-3)


def test_an_error_in_a_child_process_is_one_line(train_arguments, tmp_path):
    arguments = train_arguments(tmp_path, "dataloader.train.batch_size=3", flags=["--num-gpus", "2"])
    assert "batch_size=3 must be a multiple of the 2" in error_of(main, *arguments)

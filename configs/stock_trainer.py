"""AQF-Net-S for Detectron2's own tools/lazyconfig_train_net.py, with stock parts in every other slot."""

import torch
from detectron2 import data, solver
from detectron2.config import LazyCall as L
from detectron2.data import transforms as T
from detectron2.evaluation import COCOEvaluator
from fvcore.common.param_scheduler import CosineParamScheduler

from aqfnet_d2.datasets.registry import dataset_dicts, registered_names
from aqfnet_d2.modeling.sizes import aqfnet

dataloader = dict(
    train=L(data.build_detection_train_loader)(
        dataset=L(dataset_dicts)(names="visdrone_train"),
        mapper=L(data.DatasetMapper)(is_train=True, augmentations=[L(T.RandomFlip)()], image_format="BGR"),
        total_batch_size=8,
        aspect_ratio_grouping=False,
        num_workers=4,
    ),
    test=L(data.build_detection_test_loader)(
        dataset=L(dataset_dicts)(names="visdrone_val"),
        mapper=L(data.DatasetMapper)(is_train=False, augmentations=[], image_format="BGR"),
    ),
    evaluator=L(COCOEvaluator)(dataset_name="${..test.dataset.names}", output_dir="${train.output_dir}"),
)

model = aqfnet("s")
model.class_names = L(registered_names)(name="${dataloader.train.dataset.names}")

optimizer = L(torch.optim.AdamW)(
    params=L(solver.get_default_optimizer_params)(base_lr="${..lr}", weight_decay_norm=0.0), lr=2e-4, weight_decay=1e-4
)

lr_multiplier = L(solver.WarmupParamScheduler)(
    scheduler=L(CosineParamScheduler)(start_value=1.0, end_value=0.05), warmup_factor=0.001, warmup_length=0.01
)

train = dict(
    output_dir="output/stock_trainer",
    init_checkpoint="",
    max_iter=64_000,
    amp=dict(enabled=False),
    ddp=dict(broadcast_buffers=False, find_unused_parameters=False, fp16_compression=False),
    checkpointer=dict(period=5000, max_to_keep=3),
    eval_period=5000,
    log_period=20,
    device="cuda",
)

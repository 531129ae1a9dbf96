"""The paper's recipe. Schedules are shares of the run, so they follow its length; the warm-ups are in steps."""

from detectron2.config import LazyCall as L

from aqfnet_d2.data import Augmentation
from aqfnet_d2.engine import FlatCosine, adamw

dataloader = dict(
    train=dict(
        dataset="visdrone_train",  # A registered name, or the path of a folder or label file.
        batch_size=8,  # Over all devices.
        augmentation=L(Augmentation)(
            strong=0.9,  # To epoch 72 of 80.
            colour=0.5,
            zoom_out=0.5,
            max_zoom_out=4.0,
            crop=0.8,
            jitter=0.6,
            jitter_range=[0.75, 1.25],
            flip=0.5,
        ),
        augmentations=[],  # Detectron2's own, for each finished input.
        workers=None,
        cache_gb=None,
    ),
    # None is the val split that goes with the training data or, if there is none, a held-out tenth of it.
    test=dict(dataset=None, batch_size=8),
    evaluator=None,  # Detectron2's own, or a list of them, beside ours.
)

optimizer = L(adamw)(lr=2e-4, backbone_lr=2e-5, weight_decay=1e-4, betas=[0.9, 0.999])

lr_multiplier = L(FlatCosine)(warmup_steps=500, flat=0.5, decay_end=0.9, final=0.5)

train = dict(
    output_dir="output/run",
    init_checkpoint=None,  # Our checkpoint; or a folder or hub name of a D-FINE or of a timm backbone.
    epochs=80,
    max_iter=None,  # In place of epochs.
    minutes=None,  # In place of both.
    seed=0,
    clip_norm=0.1,
    ema=dict(decay=0.9999, warmup_steps=1000, span=None),
    eval_period=None,  # In epochs, or in steps with `max_iter`. None is one epoch.
    checkpoint_period=None,
    log_period=20,
    best_metric="coco_100/AP",
    hooks=[],
    device="auto",
    precision="auto",
    cuda_graphs=True,
    cudnn_benchmark=True,
    compile=None,  # None: on a GPU, for runs long enough to repay it.
)

"""dfine_s_cpu.py with the paper's three additions."""

from ..common.models import aqfnet_s as _full
from .dfine_s_cpu import dataloader, lr_multiplier, model, optimizer, train

model.backbone.attention = _full.backbone.attention
model.backbone.context = _full.backbone.context
model.adaptive = _full.adaptive
train.output_dir = "output/hit_uav/aqfnet_s_cpu"

"""D-FINE-M with adaptive queries alone."""

from ..common.models import dfine_m as _dfine
from ..visdrone.aqfnet_m import dataloader, lr_multiplier, model, optimizer, train

model.backbone.attention = _dfine.backbone.attention
model.backbone.context = None
train.output_dir = "output/ablations/queries"

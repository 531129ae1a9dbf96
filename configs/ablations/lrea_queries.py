"""D-FINE-M with LREA and adaptive queries."""

from ..common.models import dfine_m as _dfine
from ..visdrone.aqfnet_m import dataloader, lr_multiplier, model, optimizer, train

model.backbone.attention = _dfine.backbone.attention
train.output_dir = "output/ablations/lrea_queries"

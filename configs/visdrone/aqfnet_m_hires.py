"""Our size M on VisDrone2019-DET at full resolution: it trains on crops, and predicts on whole frames."""

from ..common.hires_recipe import dataloader, lr_multiplier, optimizer, train
from ..common.models import quick_m as model

model.num_queries = 128  # About two for each object in a mosaic.
optimizer.update(lr=1e-3, backbone_lr=2e-4)
train.init_checkpoint = "timm/hgnetv2_b2.ssld_stage1_in22k_in1k"
train.best_metric = "coco_500/AP"
train.output_dir = "output/visdrone/aqfnet_m_hires"

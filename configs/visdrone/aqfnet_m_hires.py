"""AQF-Net-M on VisDrone2019-DET at full resolution: it trains on crops, and predicts on whole frames."""

from ..common.hires_recipe import dataloader, lr_multiplier, optimizer, train
from ..common.models import aqfnet_m as model

model.native_scale = 1.0
optimizer.backbone_lr = optimizer.lr / 10
train.init_checkpoint = "timm/hgnetv2_b2.ssld_stage1_in22k_in1k"
train.best_metric = "coco_500/AP"
train.output_dir = "output/visdrone/aqfnet_m_hires"

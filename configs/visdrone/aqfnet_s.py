"""AQF-Net-S on VisDrone2019-DET, with the paper's recipe."""

from ..common.models import aqfnet_s as model
from ..common.recipe import dataloader, lr_multiplier, optimizer, train

optimizer.backbone_lr = 1e-4
train.init_checkpoint = "timm/hgnetv2_b0.ssld_stage1_in22k_in1k"
train.output_dir = "output/visdrone/aqfnet_s"

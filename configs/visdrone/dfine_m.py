"""D-FINE-M on VisDrone2019-DET, with the paper's recipe."""

from ..common.models import dfine_m as model
from ..common.recipe import dataloader, lr_multiplier, optimizer, train

train.init_checkpoint = "timm/hgnetv2_b2.ssld_stage1_in22k_in1k"
train.output_dir = "output/visdrone/dfine_m"

"""Our CPU model on VisDrone2019-DET at full resolution: it trains on crops, and predicts on whole frames."""

from ..common.hires_recipe import dataloader, lr_multiplier, optimizer, train
from ..common.models import quick_n as model

model.num_queries = 64  # About two for each object in a mosaic.
train.init_checkpoint = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
train.best_metric = "coco_500/AP"
train.output_dir = "output/visdrone/aqfnet_n_hires"

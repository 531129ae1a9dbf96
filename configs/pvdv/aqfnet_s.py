"""AQF-Net-S on PV-DV, with the paper's recipe."""

from ..visdrone.aqfnet_s import dataloader, lr_multiplier, model, optimizer, train

model.decoder.num_classes = 4
dataloader.train.dataset = "pvdv_train"
train.output_dir = "output/pvdv/aqfnet_s"

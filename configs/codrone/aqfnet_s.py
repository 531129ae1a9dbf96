"""AQF-Net-S on CODrone, with the paper's recipe."""

from ..visdrone.aqfnet_s import dataloader, lr_multiplier, model, optimizer, train

model.decoder.num_classes = 12
dataloader.train.dataset = "codrone_train"
train.output_dir = "output/codrone/aqfnet_s"

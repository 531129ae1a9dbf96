"""aqfnet_s_hires.py with a stride-4 level as well, for the very smallest objects at a much higher cost."""

from .aqfnet_s_hires import dataloader, lr_multiplier, model, optimizer, train

model.backbone.bottom_up.strides = [4, 8, 16, 32]
model.decoder.points = [3, 3, 3, 3]
train.output_dir = "output/visdrone/aqfnet_s_hires_stride4"

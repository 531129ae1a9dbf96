dataloader:
  test: {batch_size: 8, dataset: null}
  train:
    augmentation:
      _target_: aqfnet_d2.data.Augmentation
      colour: 0.5
      crop: 0.8
      flip: 0.5
      jitter: 0.6
      jitter_range: [0.75, 1.25]
      max_zoom_out: 4.0
      strong_epochs: 0
      zoom_out: 0.5
    batch_size: 4
    cache_gb: null
    dataset: data
    workers: null
lr_multiplier: {_target_: aqfnet_d2.engine.FlatCosine, decay_end_epochs: 12, final: 0.5, flat_epochs: 1, warmup_steps: 2}
model:
  _target_: aqfnet_d2.AQFNet
  adaptive:
    _target_: aqfnet_d2.modeling.AdaptiveQueries
    budgets: [20, 24, 28, 32]
    ccm:
      _target_: aqfnet_d2.modeling.CCM
      block: {_target_: aqfnet_d2.modeling.PKIBlock, channels: 32}
      channels: 32
    cgfe: {_target_: aqfnet_d2.modeling.CGFE, channels: 32}
  backbone:
    _target_: aqfnet_d2.modeling.HybridEncoder
    attention: {_target_: aqfnet_d2.modeling.FQSA, channels: 32, m: 16}
    bottom_up: {_target_: aqfnet_d2.modeling.TimmBackbone, name: test_efficientnet}
    channels: 32
    context:
    - {_target_: aqfnet_d2.modeling.LREA, channels: 32, ffn_ratio: 1}
    - {_target_: aqfnet_d2.modeling.LREA, channels: 32, ffn_ratio: 1}
    - {_target_: aqfnet_d2.modeling.LREA, channels: 32, ffn_ratio: 1}
    fusion_depth: 1
    fusion_width: 8
  class_ids: null
  class_names: null
  criterion:
    _target_: aqfnet_d2.modeling.Criterion
    denoising: {_target_: aqfnet_d2.modeling.Denoising, box_noise: 1.0, budget: 12, label_noise: 0.25}
    level_bounds: [10, 60, 150]
    matcher: {_target_: aqfnet_d2.modeling.HungarianMatcher, class_weight: 2.0, giou_weight: 2.0, l1_weight: 5.0}
    weights: {count: 1.0, ddf: 1.5, fgl: 0.15, giou: 2.0, l1: 5.0, vfl: 1.0}
  decoder:
    _target_: aqfnet_d2.modeling.Decoder
    hidden: 32
    layers: 2
    num_classes: 10
    points: [3, 6, 3]
    width: 32
  input_format: BGR
  input_size: 64
  native_scale: null
  num_queries: 300
  pixel_mean: [0.0, 0.0, 0.0]
  pixel_std: [255.0, 255.0, 255.0]
optimizer:
  _target_: aqfnet_d2.engine.adamw
  backbone_lr: 0.001
  betas: [0.9, 0.999]
  lr: 0.001
  weight_decay: 0.0001
train:
  best_metric: coco_100/AP
  checkpoint_period: 1
  clip_norm: 0.1
  compile: null
  cuda_graphs: true
  cudnn_benchmark: true
  device: cpu
  ema: {decay: 0.9, warmup_steps: 3}
  epochs: 12
  eval_period: 12
  init_checkpoint: null
  log_period: 2
  output_dir: run
  precision: fp32
  seed: 0

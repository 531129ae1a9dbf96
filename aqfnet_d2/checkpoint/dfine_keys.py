"""The names that `transformers` gives D-FINE's tensors, and ours."""

import re

from torch import Tensor

_CONSTANTS = re.compile(r"\.(up|reg_scale|num_points_scale)$")
# Applied in order, each to the result of the one before.
_RENAMES = [
    (r"^model\.", ""),
    (r"\.o_proj\.", ".out_proj."),
    (r"\.mlp\.layers\.0\.", ".fc1."),
    (r"\.mlp\.layers\.1\.", ".fc2."),
    (r"\.self_attn\.", ".attention."),
    (r"\.self_attn_layer_norm\.", ".attention_norm."),
    (r"\.final_layer_norm\.", ".ffn_norm."),
    # Backbone
    (r"^backbone\.model\.embedder\.", "backbone.bottom_up.body.stem."),
    (r"^backbone\.model\.encoder\.stages\.", "backbone.bottom_up.body.stages_"),
    (r"\.convolution\.", ".conv."),
    (r"\.normalization\.", ".bn."),
    # Neck
    (r"^encoder_input_proj\.(\d)\.0\.", r"backbone.projections.\1.conv."),
    (r"^encoder_input_proj\.(\d)\.1\.", r"backbone.projections.\1.norm."),
    (r"^encoder\.(encoder|aifi)\.0\.layers\.0\.", "backbone.attention."),
    (r"^backbone\.attention\.fc1\.", "backbone.attention.ffn.0."),
    (r"^backbone\.attention\.fc2\.", "backbone.attention.ffn.2."),
    (r"^encoder\.lateral_convs\.", "backbone.laterals."),
    (r"^encoder\.downsample_convs\.(\d)\.conv1\.", r"backbone.downsamples.\1.0."),
    (r"^encoder\.downsample_convs\.(\d)\.conv2\.", r"backbone.downsamples.\1.1."),
    (r"\.bottlenecks\.(\d)\.conv1\.", r".blocks.\1.dense."),
    (r"\.bottlenecks\.(\d)\.conv2\.", r".blocks.\1.pointwise."),
    (r"(csp_rep\d|_blocks\.\d)\.conv1\.", r"\1.entry."),
    (r"(csp_rep\d)\.conv2\.", r"\1.bypass."),
    (r"(_blocks\.\d)\.conv2\.", r"\1.first.exit."),
    (r"(_blocks\.\d)\.conv3\.", r"\1.second.exit."),
    (r"(_blocks\.\d)\.conv4\.", r"\1.exit."),
    (r"\.csp_rep1\.", ".first."),
    (r"\.csp_rep2\.", ".second."),
    (r"^encoder\.fpn_blocks\.", "backbone.top_down."),
    (r"^encoder\.pan_blocks\.", "backbone.back_up."),
    # Decoder
    (r"^enc_output\.0\.", "decoder.selection.projection."),
    (r"^enc_output\.1\.", "decoder.selection.norm."),
    (r"^enc_score_head\.", "decoder.selection.class_head."),
    (r"^enc_bbox_head\.", "decoder.selection.box_head."),
    (r"^denoising_class_embed\.", "decoder.noised_class_embedding."),
    (r"^(decoder\.)?class_embed\.", "decoder.class_heads."),
    (r"^(decoder\.)?bbox_embed\.", "decoder.edge_heads."),
    (r"\.lqe_layers\.(\d)\.reg_conf\.", r".lqe_heads.\1.mlp."),
    (r"\.pre_bbox_head\.", ".pre_box_head."),
    (r"\.query_pos_head\.layers\.0\.", ".position.first."),
    (r"\.query_pos_head\.layers\.1\.", ".position.second."),
    (r"\.encoder_attn\.", ".sampling."),
    (r"\.gateway\.gate\.", ".gate."),
    (r"\.gateway\.norm\.", ".gate_norm."),
    (r"\.fc1\.", ".ffn.layers.0."),
    (r"\.fc2\.", ".ffn.layers.1."),
]


def rename_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {_rename(key): value for key, value in weights.items() if not _CONSTANTS.search(key)}


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return f"detector.{key}"

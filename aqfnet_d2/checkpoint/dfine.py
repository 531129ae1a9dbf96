"""Reads D-FINE-S and D-FINE-M in the format of the `transformers` library, without that library."""

from typing import Any

from omegaconf import OmegaConf

from aqfnet_d2.checkpoint.dfine_keys import rename_weights
from aqfnet_d2.checkpoint.format import Checkpoint
from aqfnet_d2.checkpoint.hub import read_tensors
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.sizes import dfine

# By the backbone's last width, its stem's last width and the neck's width.
_SIZES = {(1024, 16, 128): "N", (1024, 16, 256): "S", (1536, 32, 256): "M", (2048, 48, 256): "L", (2048, 64, 384): "X"}
# Settings that change the result but no tensor's shape.
_ASSUMED = {
    "activation_function": "silu",
    "encoder_activation_function": "gelu",
    "decoder_activation_function": "relu",
    "encoder_attention_heads": 8,
    "decoder_attention_heads": 8,
    "decoder_method": "default",
    "decoder_n_points": [3, 6, 3],
    "decoder_offset_scale": 0.5,
    "normalize_before": False,
    "positional_encoding_temperature": 10000,
    "reg_scale": 4.0,
    "up": 0.5,
}


def read_dfine(source: str, config: dict[str, Any]) -> Checkpoint:
    """`config` is the content of the folder's config.json."""
    return Checkpoint(_architecture(config, source), rename_weights(read_tensors(source)), source=source)


def _architecture(config: dict[str, Any], source: str) -> dict[str, Any]:
    if config.get("model_type") != "d_fine":
        raise InputError(f"{source}: a {config.get('model_type')} model, not D-FINE")
    backbone = config["backbone_config"]
    # `transformers` may leave out what equals its defaults, which are D-FINE-L's.
    widths = backbone.get("stage_out_channels", [2048])[-1], backbone.get("stem_channels", [48])[-1]
    size = _SIZES.get((*widths, config.get("encoder_hidden_dim", 256)), "of an unknown size")
    if size not in ("S", "M"):
        raise InputError(f"{source} is D-FINE-{size}; only D-FINE-S and D-FINE-M can be loaded")
    for key, value in _ASSUMED.items():
        if config.get(key, value) != value:
            raise InputError(f"{source}: {key} is {config[key]}, and only {value} is supported")

    model = dfine(size.lower())
    model.num_queries = config.get("num_queries", 300)
    architecture = _name_components(OmegaConf.to_container(model, resolve=True))
    labels = sorted((int(index), name) for index, name in config["id2label"].items())
    architecture["decoder"]["num_classes"] = len(labels)
    return architecture | {"class_ids": [index for index, _ in labels], "class_names": [name for _, name in labels]}


def _name_components(tree: Any) -> Any:
    """A LazyConfig tree in the form that checkpoints hold."""
    if not isinstance(tree, dict):
        return tree
    named = {key: _name_components(value) for key, value in tree.items() if key != "_target_"}
    return named | {"component": tree["_target_"].__name__} if "_target_" in tree else named

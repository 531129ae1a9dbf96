"""The configs that come with the package."""

from pathlib import Path

from detectron2.config import LazyConfig
from omegaconf import DictConfig

CONFIGS = Path(__file__).parent / "configs"


def common_config(name: str) -> DictConfig:
    return LazyConfig.load(str(CONFIGS / "common" / f"{name}.py"))

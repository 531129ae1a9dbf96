"""Training and evaluation from a LazyConfig."""

from .config import load_config
from .main import main, run
from .optimizer import FlatCosine, adamw

__all__ = ["FlatCosine", "adamw", "load_config", "main", "run"]

"""Training and evaluation from a LazyConfig."""

from .config import load_config
from .main import main, run
from .optimizer import adamw, muon
from .schedule import FlatCosine

__all__ = ["FlatCosine", "adamw", "load_config", "main", "muon", "run"]

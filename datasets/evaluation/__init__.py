"""Scores, each under its protocol's name."""

import lazy_loader

# Lazy, since the scorers need no Detectron2.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"evaluator": ["DetectionEvaluator"]})

"""Scores, each under its protocol's name."""

from .evaluator import DetectionEvaluator
from .matching import Found

__all__ = ["DetectionEvaluator", "Found"]

"""Matching, denoising and the loss."""

from .criterion import Criterion, Supervision
from .denoising import Denoising
from .matcher import HungarianMatcher

__all__ = ["Criterion", "Denoising", "HungarianMatcher", "Supervision"]

"""Solves a flight's cameras from its pictures, with GPS and angles as priors that may be wrong.

features → matches between neighbours → a flat layout → bundle adjustment over a terrain
"""

from .features import Features, find_features
from .priors import Prior
from .solve import Block, corrected_priors, register

__all__ = ["Block", "Features", "Prior", "corrected_priors", "find_features", "register"]

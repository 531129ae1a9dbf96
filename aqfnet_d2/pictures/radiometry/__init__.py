"""Temperatures from radiometric files."""

from .physics import Conditions, NoTemperatures
from .reading import read_temperatures, temperatures_of

__all__ = ["Conditions", "NoTemperatures", "read_temperatures", "temperatures_of"]

"""What a thermal camera receives, and how much of it is the surface's own.

    received = τ·(ε·surface + (1 − ε)·reflected) + (1 − τ)·air

Each term is a radiance, ε is the surface's emissivity and τ the air's transmission.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from aqfnet_d2.errors import InputError

ZERO_CELSIUS = 273.15
_LIMITS = {"emissivity": (0.01, 1), "distance": (0, 1000), "humidity": (0, 100), "reflected": (-100, 1000)}


class NoTemperatures(InputError):
    """The file holds none, or none that can be trusted."""


@dataclass(frozen=True)
class Conditions:
    """The settings of a measurement. None stands for the file's own."""

    emissivity: float | None = None
    distance: float | None = None  # Metres.
    humidity: float | None = None  # Percent.
    reflected: float | None = None  # °C.

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            low, high = _LIMITS[name]
            if not low <= value <= high:
                raise InputError(f"{name} {value:g}: must be from {low:g} to {high:g}")

    def given(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Scene:
    """A file's settings, all known."""

    emissivity: float
    distance: float
    humidity: float
    reflected: float
    air: float  # °C.

    def __post_init__(self) -> None:
        Conditions(self.emissivity, self.distance, self.humidity, self.reflected)

    def under(self, conditions: Conditions) -> Self:
        return replace(self, **conditions.given())


class Thermogram(NamedTuple):
    celsius: np.ndarray  # (H, W) float32; NaN in gaps.
    scene: Scene | None  # What it was corrected for; None if the file held finished temperatures.


class Atmosphere(NamedTuple):
    """The two-band model of long-wave transmission. The defaults are those that FLIR's cameras state."""

    dry: tuple[float, float] = (0.006569, 0.01262)
    wet: tuple[float, float] = (-0.002276, -0.00667)
    first_band_share: float = 1.9

    def transmission(self, scene: Scene) -> float:
        saturated = math.exp(np.polyval([6.8455e-7, -2.7816e-4, 6.939e-2, 1.5587], scene.air))  # Grams a cubic metre.
        water = scene.humidity / 100 * saturated
        first, second = np.exp(-math.sqrt(scene.distance) * (np.array(self.dry) + np.array(self.wet) * water**0.5))
        return float(self.first_band_share * first + (1 - self.first_band_share) * second)


def surface_radiance(received: np.ndarray, emissivity: float, tau: float, reflected: float, air: float) -> np.ndarray:
    return ((received - (1 - tau) * air) / tau - (1 - emissivity) * reflected) / emissivity


def received_radiance(surface: np.ndarray, emissivity: float, tau: float, reflected: float, air: float) -> np.ndarray:
    return tau * (emissivity * surface + (1 - emissivity) * reflected) + (1 - tau) * air

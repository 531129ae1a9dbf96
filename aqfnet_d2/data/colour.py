"""Photometric distortion as one colour matrix, so that it takes one pass over the pixels."""

import cv2
import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114])
_GREY_AXIS = np.ones(3) / 3**0.5


def random_colour_matrix(mean_colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(3, 4) for RGB. Brightness, contrast, saturation, hue and channel order each change half of the time, over
    the ranges of torchvision's `RandomPhotometricDistort`."""
    drawn = rng.uniform([0.875, 0.5, 0.5, -0.05], [1.125, 1.5, 1.5, 0.05])
    brightness, contrast, saturation, hue = np.where(rng.random(4) < 0.5, drawn, [1, 1, 1, 0])
    linear = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    linear = cv2.Rodrigues(2 * np.pi * hue * _GREY_AXIS)[0] @ linear
    offset = (1 - contrast) * brightness * (_LUMA @ mean_colour)
    matrix = np.column_stack([linear, np.full(3, offset)])
    return rng.permutation(matrix) if rng.random() < 0.5 else matrix

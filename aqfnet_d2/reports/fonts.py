"""Finds a font that can show class names in any script."""

import logging
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

logger = logging.getLogger(__name__)


@cache
def font_for(text: str) -> str:
    """The path of Matplotlib's DejaVu Sans or, if that lacks a character, of an installed font that has all."""
    default = str(font_manager.findfont("DejaVu Sans"))
    wanted = {ord(character) for character in text if character.isprintable()}
    if wanted <= FT2Font(default).get_charmap().keys():
        return default
    installed = font_manager.findSystemFonts()
    for path in sorted(installed, key=lambda path: ("Sans" not in path, "Regular" not in path, path)):
        try:
            if wanted <= FT2Font(path).get_charmap().keys():
                return path
        except (RuntimeError, OSError):
            continue
    logger.warning("No installed font can draw all the class names. Install one that does, such as Noto Sans CJK.")
    return default

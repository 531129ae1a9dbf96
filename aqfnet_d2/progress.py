"""Progress bars, for those who ask for them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

from tqdm import tqdm


@dataclass(frozen=True)
class Progress:
    """Wraps a long loop. A bar shows only if it is `wanted` and the loop lasts, and is cleared at the end."""

    wanted: bool = False

    def __call__[Item](self, items: Iterable[Item], title: str, total: int, unit: str) -> Iterable[Item]:
        if not self.wanted:
            return items
        # In a log file, where a bar cannot redraw itself, it is written seldom.
        pause = 0.2 if sys.stderr.isatty() else 10
        return tqdm(items, title, total, leave=False, unit=unit, delay=pause, mininterval=pause)

"""`aqfnet compare`."""

from collections.abc import Sequence
from pathlib import Path

from aqfnet_d2.output_folder import staged
from aqfnet_d2.reports.comparison import COMPARISON_FILES, Comparison, tabulate_arms, write_comparison
from aqfnet_d2.reports.runs import read_arms
from aqfnet_d2.runtime.hardware import describe_device, pick_device


def compare(runs: Sequence[str | Path], out: str | Path | None = None, *, device: str | None = None) -> Comparison:
    """Groups finished runs into arms that differ only in their seed, and tests each against the first."""
    comparison = tabulate_arms(read_arms(runs, device), describe_device(pick_device(device)))
    if out is not None:
        with staged(out, "compare", COMPARISON_FILES) as folder:
            write_comparison(comparison, folder)
    return comparison

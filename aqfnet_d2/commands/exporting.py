"""`aqfnet export`."""

from pathlib import Path
from typing import NamedTuple

from aqfnet_d2.deploy.export import export_onnx


class Exported(NamedTuple):
    path: Path
    difference: float  # From PyTorch, in a typical row's box and score.


def export(weights: str | Path, out: str | Path, *, size: int | tuple[int, int] | None = None) -> Exported:
    """Writes a model as one ONNX file, if that matches PyTorch at batch 1 and 3."""
    return Exported(Path(out), export_onnx(weights, out, size))

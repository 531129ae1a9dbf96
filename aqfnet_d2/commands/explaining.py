"""`aqfnet explain`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aqfnet_d2.inputs import Inputs
from aqfnet_d2.output_folder import staged
from aqfnet_d2.reports.explanation import Explainer, draw_explanations

_LONGEST_SIDE = 8000


@dataclass(frozen=True)
class Explained:
    pictures: list[Path]
    failures: list[str]


def explain(
    weights: str | Path | Sequence[str | Path],
    images: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    device: str | None = None,
) -> Explained:
    """Draws what each stage of a model makes of each image; for several models, side by side."""
    inputs, names = Inputs([images] if isinstance(images, str | Path) else images, videos=False), []
    with staged(out, "explain") as folder:
        explainers = [
            Explainer(str(each), device) for each in ([weights] if isinstance(weights, str | Path) else weights)
        ]
        for frame in inputs.frames(ahead=2):
            names.append(f"{frame.name}.explained.png")
            draw_explanations(explainers, frame.overview(_LONGEST_SIDE), folder.file(names[-1]))
    return Explained([Path(out) / name for name in names], inputs.failures)

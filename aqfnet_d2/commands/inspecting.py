"""`aqfnet inspect`."""

from pathlib import Path
from typing import Any

from aqfnet_d2.datasets.readers import read_dataset
from aqfnet_d2.files import write_json
from aqfnet_d2.output_folder import staged
from aqfnet_d2.progress import Progress
from aqfnet_d2.reports.inspection import summarise, with_images_decoded


def inspect(path: str | Path, out: str | Path | None = None, *, progress: bool = False) -> dict[str, Any]:
    """What is in a data set and what is wrong with it: its `format`, `splits`, `problems` and `files`.

    `out` gets the same as JSON, with sample pictures and plots.
    """
    dataset = with_images_decoded(read_dataset(path), Progress(progress))
    summary = summarise(dataset)
    if out is not None:
        from aqfnet_d2.reports.inspection_pictures import save_pictures  # Matplotlib takes a while to import.

        with staged(out, "inspect") as folder:
            write_json(folder.file("summary.json"), summary)
            save_pictures(dataset, folder.stage)
    return summary

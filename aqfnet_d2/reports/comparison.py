"""The page and the Markdown tables of `aqfnet compare`."""

import io
import re
from typing import NamedTuple

import numpy as np
from scipy import stats
from tabulate import tabulate

from aqfnet_d2.files import write_text
from aqfnet_d2.output_folder import OutputFolder
from aqfnet_d2.reports.pages import data_url, write_page
from aqfnet_d2.reports.plotting import figure
from aqfnet_d2.reports.runs import METRICS, Arm

COMPARISON_FILES = "comparison.html", "comparison.md"
_DIFFERENCES_SHOWN = 12


class Table(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]


class Comparison(NamedTuple):
    arms: list[Arm]
    tables: list[Table]

    @property
    def markdown(self) -> str:
        return "\n".join(map(_markdown, self.tables))


def tabulate_arms(arms: list[Arm], device: str) -> Comparison:
    return Comparison(arms, [_runs_table(arms, device), _arms_table(arms), _differences_table(arms)])


def write_comparison(comparison: Comparison, out: OutputFolder) -> None:
    page, markdown = COMPARISON_FILES
    write_text(out.file(markdown), comparison.markdown)
    write_page(page, out.file(page), tables=comparison.tables, curves=data_url(_curves(comparison.arms), "png"))


def paired_p_value(arm: Arm, baseline: Arm, metric: str) -> float | None:
    """Two-sided, over the seeds that both have. None if their data differ, or the test is undefined."""
    if arm.runs[0].data != baseline.runs[0].data:
        return None
    base = {run.seed: run.scores[metric] for run in baseline.runs}
    differences = [run.scores[metric] - base[run.seed] for run in arm.runs if run.seed in base]
    return float(stats.ttest_1samp(differences, 0).pvalue) if len(set(differences)) > 1 else None


def _runs_table(arms: list[Arm], device: str) -> Table:
    rows = [
        [str(run.folder), str(run.seed), *(f"{run.scores[metric]:.1f}" for metric in METRICS)]
        + [f"{arm.cost.million_parameters:.2f}", f"{arm.cost.gflops:.1f}", f"{arm.images_per_second:.1f}"]
        for arm in arms
        for run in arm.runs
    ]
    note = (
        "COCO protocol at 100 detections, after the last epoch. GFLOPs are at the model's input size and smallest "
        f"query budget. Speed is Predictor's at batch 4 on {device}, measured once an arm."
    )
    return Table("Runs", note, ["Run", "Seed", *METRICS, "Parameters, M", "GFLOPs", "Images/s"], rows)


def _arms_table(arms: list[Arm]) -> Table:
    rows = []
    for arm in arms:
        row = [arm.name, str(len(arm.runs))]
        for metric in METRICS:
            scores, p = [run.scores[metric] for run in arm.runs], paired_p_value(arm, arms[0], metric)
            row.append(f"{np.mean(scores):.2f}" + (f" ± {np.std(scores, ddof=1):.2f}" if len(scores) > 1 else ""))
            row.append("–" if p is None else f"{p:.2g}")
        rows.append(row)
    note = (
        "An arm is the runs that differ only in their seed, under the name of its first. Mean ± standard deviation; "
        "p is a two-sided paired t-test against the first arm, over the seeds that both have. An arm with "
        "other data is not tested."
    )
    return Table("Arms", note, ["Arm", "Seeds", *(title for metric in METRICS for title in (metric, "p"))], rows)


def _differences_table(arms: list[Arm]) -> Table:
    rows, baseline = [], arms[0].runs[0]
    for arm in arms:
        run = arm.runs[0]
        keys = [
            key for key in {**baseline.settings, **run.settings} if baseline.settings.get(key) != run.settings.get(key)
        ]
        changes = ["THE DATA"] * (run.data != baseline.data) + [f"{key}={run.settings.get(key)}" for key in keys]
        more = [f"and {len(changes) - _DIFFERENCES_SHOWN} more"] * (len(changes) > _DIFFERENCES_SHOWN)
        rows.append([arm.name, run.data_name, "; ".join(changes[:_DIFFERENCES_SHOWN] + more) or "–"])
    return Table("Differences", "Against the first arm.", ["Arm", "Data", "What differs"], rows)


def _markdown(table: Table) -> str:
    rows = [[re.sub(r"([\\`*_|<>\[\]&])", r"\\\1", cell) for cell in row] for row in table.rows]
    return f"## {table.title}\n\n{tabulate(rows, table.header, 'github', disable_numparse=True)}\n\n{table.note}\n"


def _curves(arms: list[Arm]) -> bytes:
    content = io.BytesIO()
    titles = {"total_loss": "Loss", "queries": "Mean query count", "coco_100/AP": "AP"}
    with figure(content, 1, 3, (4.6, 4), [arm.name for arm in arms]) as panels:
        for axes, (key, title) in zip(panels, titles.items(), strict=True):
            lines = {}
            for index, arm in enumerate(arms):
                for run in arm.runs:
                    points = np.array([(row["iteration"] + 1, row[key]) for row in run.history if key in row])
                    (lines[arm.name],) = axes.plot(*points.T, f"C{index % 10}", marker="." if len(points) < 30 else "")
            axes.set(title=title, xlabel="step")
        panels[0].figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=2, frameon=False)
    return content.getvalue()

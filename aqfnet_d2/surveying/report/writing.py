"""Writes a survey's files."""

import json
from pathlib import Path

import jinja2
import quickjs
from xstatic.pkg import leaflet

from aqfnet_d2.files import write_text
from aqfnet_d2.output_folder import OutputFolder
from aqfnet_d2.progress import Progress
from aqfnet_d2.surveying.report.bundling import PAGE, bundle
from aqfnet_d2.surveying.report.content import describe_survey
from aqfnet_d2.surveying.report.gallery import write_pictures
from aqfnet_d2.surveying.report.mosaic import geotiff_name, ground_outlines
from aqfnet_d2.surveying.result import Survey

REPORT_FILES = ("report.html", "findings.geojson", "findings.kml", "findings.csv", geotiff_name(0))
_QUIET = Progress()


def write_report(survey: Survey, out: OutputFolder, progress: Progress = _QUIET) -> None:
    """Besides `REPORT_FILES`: a mosaic for each further site, and under frames/ those that the page has no room for."""
    outlines = [ground_outlines(site) for site in survey.sites]
    content = _as_script_data(describe_survey(survey, outlines))
    for name, text in _exports(content).items():
        write_text(out.file(name), text)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE), autoescape=True, undefined=jinja2.StrictUndefined
    )
    styles = [Path(leaflet.BASE_DIR) / "leaflet.css", *sorted((PAGE / "styles").glob("*.css"))]
    page = templates.get_template("report.html").render(
        name=survey.name,
        headline=survey.headline,
        content=content,
        pictures=_as_script_data(write_pictures(survey, outlines, out, progress)),
        styles="\n".join(path.read_text("utf-8") for path in styles),
        leaflet=(Path(leaflet.BASE_DIR) / "leaflet.js").read_text("utf-8").partition("//# sourceMappingURL")[0],
        script=bundle("main.js"),
    )
    write_text(out.file("report.html"), page)


def _exports(content: str) -> dict[str, str]:
    """By file name. The page's own code writes them, so they are what it exports before any review."""
    return json.loads(quickjs.Function("unreviewedExports", bundle("exports/unreviewed.js"))(content))


def _as_script_data(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")

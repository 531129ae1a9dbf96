"""A small synthetic survey, and a browser to open its report in."""

import csv
import io
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from aqfnet_d2.output_folder import staged
from aqfnet_d2.surveying.frames import Twin
from aqfnet_d2.surveying.report import REPORT_FILES, write_report
from benchmarks.large_survey import synthetic_survey

MARKUP = "</script><!--<img src=x onerror=\"document.title='ran'\">"
NAMES = ["热斑", MARKUP, '=a,"b"', "diode & co"]
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True, "user_agent": "Android"}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Ten findings and two candidates in four radiometric frames, with awkward names."""
    folder = tmp_path_factory.mktemp("flight")
    plain = synthetic_survey(folder, 12, 4)
    names = dict(zip(plain.class_names, NAMES, strict=True))
    findings = [replace(finding, class_name=names[finding.class_name]) for finding in plain.findings]
    twin = Twin(shutil.copy(plain.frames[0].path, tmp_path_factory.mktemp("twins")), "<i>twin</i>.jpg")
    return replace(
        plain,
        name="<u>site</u>",
        class_names=NAMES,
        frames=[replace(frame, twin=twin) for frame in plain.frames],
        findings=findings[:10],
        candidates=[replace(finding, score=0.3) for finding in findings[10:]],
        unread={"<b>broken</b>.jpg": "the image is damaged"},
    )


@pytest.fixture(scope="module")
def report(survey, tmp_path_factory):
    return written(survey, tmp_path_factory.mktemp("report"))


def written(survey, folder):
    with staged(folder, "survey", REPORT_FILES) as out:
        write_report(survey, out)
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a page as on a machine of its own. No page may raise an error or use the network."""
    contexts, trouble = [], []

    def open_page(path, script="", **device):
        contexts.append(browser.new_context(offline=True, **(DESKTOP | device)))
        page = contexts[-1].new_page()
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: "Content Security" in message.text and trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
        if script:
            page.add_init_script(script)
        return go(page, path)

    yield open_page
    for context in contexts:
        context.close()
    assert not trouble


def go(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("body.ready")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def listed(page):
    """The numbers of the rows in sight."""
    return page.locator("#rows .row").evaluate_all("rows => rows.map(row => Number(row.dataset.id))")


def saved(page, button, path):
    """What a button of the hand-over dialog downloads."""
    if not page.is_visible("#handover"):
        page.dispatch_event("#hand-over", "click")
    with page.expect_download() as download:
        page.dispatch_event(f"#save-{button}", "click")
    download.value.save_as(path)
    page.keyboard.press("Escape")
    return path


def csv_rows(path):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))

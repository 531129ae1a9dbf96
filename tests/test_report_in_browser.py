import shutil

import numpy as np
import pytest
from helpers import write_image
from playwright.sync_api import sync_playwright

from aqfnet_d2.reports.survey_report import write_survey
from aqfnet_d2.survey.findings import Finding, Survey, SurveyFrame

NAMES = ["热斑", "</script><img src=x onerror=\"document.title='ran'\">", "=a,b"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """5,000 findings by falling score. The first is alone in the middle of the map, and the last is unplaced."""
    out, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    frames = [SurveyFrame(write_image(out / "a.jpg"), name, None, None) for name in ("<i>a</i>.jpg", "b.jpg")]
    places = [(0.0, 0.0), *map(tuple, rng.uniform(30, 99, (4998, 2)).tolist()), None]
    findings = [
        Finding(i % 3, 1 - i / 6000, [20, 20, 30, 30], [0, 1][: 1 + i % 2], p, p and (p[0] / 1e5, 40 + p[1] / 1e5))
        for i, p in enumerate(places)
    ]
    write_survey(Survey(frames, findings, np.array([[-100.0, -100], [100, 100]]), 1.0), NAMES, "<u>site</u>", [], out)
    return out / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, report):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
    page.goto(report.as_uri())
    yield page
    page.close()
    assert not trouble


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_text_contents()


def test_it_opens_offline_with_counts_crops_and_users_text_as_text(page):
    assert page.title() == page.locator("h1").text_content() == "Survey of <u>site</u>"
    counts = page.locator("#classes button").all_text_contents()
    assert counts == [f"{name}: {count}" for name, count in zip(NAMES, ["1,667", "1,667", "1,666"], strict=True)]
    assert column(page, 3)[:3] == NAMES and column(page, 7)[0] == "<i>a</i>.jpg"
    assert page.locator("#rows img").first.evaluate("image => image.naturalWidth") == 96
    assert page.evaluate("document.querySelectorAll('*').length") < 1000  # What keeps it quick.


def test_sorting_filtering_and_paging(page):
    page.get_by_role("button", name="Score").click()
    assert column(page, 4)[0] == "0.17" and "unplaced" in column(page, 5)
    page.get_by_role("button", name="Latitude").click()
    assert column(page, 5)[0] == "40.000000" and column(page, 5) == sorted(column(page, 5))
    page.locator("#classes button").nth(1).click()
    page.get_by_role("button", name="Next").click()
    assert NAMES[1] not in column(page, 3) and page.locator("#range").text_content() == "51–100 of 3333"


def test_clicking_the_map_selects_the_finding_in_the_list(page):
    page.get_by_role("button", name="Score").click()
    page.locator("#map").click()
    assert page.locator("tr.selected td").first.text_content() == "1"

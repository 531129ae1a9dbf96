"""Looking at a report: the list, the map, the frames, a phone and paper."""

# ruff: noqa: F401, F811 (fixtures are imported)
import shutil
import subprocess
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from report_pages import MARKUP, PHONE, browser, listed, press, report, survey, visit, written

from aqfnet_d2.surveying.heat import Heat
from aqfnet_d2.surveying.report import gallery


def numbers(findings):
    return [finding.number for finding in findings]


def on_screen(page, survey, finding):
    """Where the mosaic shows a finding."""
    (ring, *_), area = survey.coverage[0].seen[0], page.locator("#map img").bounding_box()
    across, up = (finding.place.point[:2] - ring.min(0)) / (ring.max(0) - ring.min(0))
    return area["x"] + across * area["width"], area["y"] + (1 - up) * area["height"]


def has_marker(page, x, y):
    return page.locator("#markers").evaluate(
        """(canvas, [x, y]) => {
            const { left, top } = canvas.getBoundingClientRect();
            return canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data[3] === 255;
        }""",
        [x, y],
    )


def test_it_says_what_matters_first_with_users_text_as_text(visit, survey, report):
    page = visit(report)
    assert page.title() == "Survey of <u>site</u>" and page.text_content("h1") == "<u>site</u>"
    assert page.text_content("#headline") == "10 findings in 4 frames. Not inspected: 1 of 5 pictures."
    assert "the image is damaged<b>broken</b>.jpg" in page.text_content("#omissions")
    table = page.locator(".counts tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")
    assert MARKUP in [name for name, *_ in table]
    for name, *counts in table:
        own = [finding.severity for finding in survey.findings if finding.class_name == name]
        assert counts == [str(own.count(severity) or "–") for severity in ("high", "medium", "low")] + [str(len(own))]
    assert page.locator("#overview .row b").all_text_contents() == ["#1", "#2", "#3"]


def test_the_list_the_map_and_the_counts_share_filters_and_a_selection(visit, survey, report):
    page, findings = visit(report), survey.findings
    places = {finding.number: on_screen(page, survey, finding) for finding in findings}

    def check(kept):
        assert 0 < len(kept) < 10 and listed(page) == numbers(kept)
        assert [number for number, place in places.items() if has_marker(page, *place)] == numbers(kept)
        assert page.locator(".counts td").last.text_content() == str(len(kept))

    page.fill("#least-score", "0.6")
    check(sure := [finding for finding in findings if finding.score >= 0.6])
    page.locator("#choices [aria-label=Severity] button", has_text="Medium").click()
    check([finding for finding in sure if finding.severity == "medium"])
    page.click("#clear")
    page.fill("#search", "0003_t")
    check([finding for finding in findings if any(sighting.frame == 3 for sighting in finding.sightings)])
    page.click("#clear")
    page.click("#more-filters summary")
    page.get_by_label("ΔT, K to").fill("0")
    check([finding for finding in findings if finding.reading.delta < 0])
    page.click("#clear")
    page.get_by_label("Time from").fill("2026-06-21T11:00:04")
    check([finding for finding in findings if finding.sightings[0].frame >= 2])
    page.click("#clear")
    page.click("#more-filters summary")

    page.mouse.click(*places[4])
    assert page.text_content("#finding-title") == f"#4 {findings[3].class_name}"
    assert page.get_attribute("#rows [aria-current=true]", "data-id") == "4"
    page.select_option("#order", "score")
    assert listed(page) == numbers(sorted(findings, key=lambda finding: finding.score))
    page.check("#candidates")
    assert listed(page)[:2] == [11, 12] and page.text_content("#rows .status") == "Under threshold"
    page.fill("#search", "#5")
    assert listed(page) == [5] and page.is_hidden("#finding-pane")


def test_each_sighting_is_shown_in_its_whole_frame(visit, survey, report):
    page, finding = visit(report), max(survey.findings, key=lambda finding: len(finding.sightings))
    page.click(f"#rows [data-id='{finding.number}']")
    assert len(finding.sightings) > 1
    for sighting in finding.sightings:
        frame, caption = survey.frames[sighting.frame], page.text_content("#caption")
        assert frame.name in caption and frame.shot.time in caption and "°C" in caption
        expect(page.locator("#viewer img").first).to_have_js_property("naturalWidth", 640)
        whole, box = (page.locator(f"#viewer {part}").first.bounding_box() for part in ("img", "path"))
        scale = 640 / whole["width"]
        centre = [(box[at] + box[side] / 2 - whole[at]) * scale for at, side in (("x", "width"), ("y", "height"))]
        x1, y1, x2, y2 = sighting.box
        assert centre == pytest.approx([(x1 + x2) / 2, (y1 + y2) / 2], abs=3)
        press(page, "ArrowRight")
    press(page, "v")
    assert page.text_content("#caption b") == "<i>twin</i>.jpg" and not page.locator("#viewer path").count()


def test_a_page_without_its_folder_of_frames_shows_the_close_up(visit, survey, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "FRAME_ROOM", 0)
    page = visit(written(survey, tmp_path / "out"))
    press(page, "j")
    expect(page.locator("#viewer img[src^='frames/']")).to_have_js_property("naturalWidth", 640)
    page = visit(tmp_path / shutil.copy(tmp_path / "out" / "report.html", tmp_path))
    press(page, "j")
    expect(page.locator("#frame-missing")).to_be_visible()
    assert page.locator("#viewer img").evaluate("image => image.naturalWidth") >= 48


def test_on_a_phone_it_fits_and_leads_to_a_finding(visit, survey, report):
    place = survey.findings[1].place
    south = {"latitude": place.latitude - 50 / 111_000, "longitude": place.longitude}
    page = visit(report, **PHONE, geolocation=south, permissions=["geolocation"])
    for tab in ("summary", "list", "map"):
        page.tap(f"#tabs [value={tab}]")
        assert page.locator(f"#{tab}-pane").evaluate("pane => [pane.clientWidth, pane.scrollWidth]") == [360, 360]
    page.touchscreen.tap(*on_screen(page, survey, survey.findings[1]))
    expect(page.locator("#open-in-maps")).to_be_in_viewport(ratio=1)
    assert page.get_attribute("#open-in-maps", "href").startswith(f"geo:{place.latitude:.7f},{place.longitude:.7f}?")
    page.tap("#show-on-map")
    page.tap("#locate")
    expect(page.locator("#bearing")).to_have_text("#2 is 50 m to the north")
    page.tap("#finding-tab")
    page.tap("#confirm")
    assert page.text_content("#finding-title").startswith("#3 ") and "1 of 10" in page.text_content("#progress")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_printed_form_has_every_standing_finding_whole(visit, survey, report, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on PATH")
    page = visit(report)
    press(page, "j", "r")
    page.fill("#note", "Replace the <b>module</b>")
    page.click("#hand-over")
    page.fill("#cover-client", "Sun & Sons")
    page.evaluate("() => { window.print = () => document.body.classList.add('asked-to-print') }")
    page.click("#print")
    page.wait_for_selector(".asked-to-print")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.run(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], capture_output=True, text=True).stdout
    first, *others = text.split("\f")
    for fact in ("<u>site</u>", "Sun & Sons", "2026-06-21", "Camera", "Emissivity", "IEC 62446-3", "left out: 1"):
        assert fact in " ".join(first.split())
    assert "#1 " not in text and "Replace the <b>module</b>" in text and "Hand over" not in text
    for finding in survey.findings[1:]:
        (sheet,) = [sheet for sheet in others if f"#{finding.number} " in sheet]
        assert f"{round(finding.place.latitude, 7):.6f}, {round(finding.place.longitude, 7):.6f}" in sheet
        assert sheet.count("Score") == sheet.count("#")


def test_it_works_with_no_gps_no_temperatures_and_no_findings(visit, survey, tmp_path):
    findings = [replace(finding, place=None, reading=None, severity=None) for finding in survey.findings]
    frames = [replace(frame, heat=Heat([], lacks="it is a plain picture")) for frame in survey.frames]
    unplaced = dict.fromkeys(range(4), "no GPS position")
    bare = replace(survey, frames=frames, sites=[], coverage=[], findings=findings, candidates=[], unplaced=unplaced)
    page = visit(written(bare, tmp_path))
    assert "Not on the map: 4 frames." in page.text_content("#headline") and page.is_hidden("#map-pane")
    press(page, "j", "c")
    assert page.text_content("#position") == "Not on the map" and page.is_hidden("#open-in-maps")
    assert not any(word in page.inner_text("body") for word in ("°C", "null", "NaN", "undefined"))
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".card").count() == 10 and not (tmp_path / "mosaic.tif").exists()

    page = visit(written(replace(survey, findings=[], candidates=[]), tmp_path))
    press(page, "j", "c", "1", "v", "ArrowRight", "Control+z")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.text_content("#empty") == "Nothing was found." and page.is_visible("#map img")


def test_a_long_list_has_only_the_rows_in_sight(visit, survey, tmp_path):
    many = [replace(survey.findings[(number - 1) // 50], number=number) for number in range(1, 501)]
    page = visit(written(replace(survey, findings=many, candidates=[]), tmp_path))
    page.locator("#list").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(page.locator("#rows [data-id='500']")).to_be_in_viewport()
    assert len(listed(page)) < 20 and page.evaluate("document.querySelectorAll('*').length") < 1000

"""Correcting a report, keeping the review, and handing it over."""

# ruff: noqa: F401, F811 (fixtures are imported)
import json
import shutil
from dataclasses import replace

import numpy as np
from playwright.sync_api import expect
from report_pages import (
    MARKUP,
    NAMES,
    browser,
    csv_rows,
    go,
    listed,
    press,
    report,
    saved,
    survey,
    visit,
    written,
)

from aqfnet_d2.datasets.readers import read_dataset

NOTE = f"=1+1, {MARKUP}\nsecond line"


def reviewed(page):
    """#1 is confirmed with a note, #2 rejected, and #3 confirmed as the fourth class, of low severity."""
    press(page, "j", "n")
    page.keyboard.insert_text(NOTE)
    press(page, "Escape", "c", "r", "4")
    page.select_option("#severity", "low")
    press(page, "c")
    return page


def decisions(page, tmp_path):
    rows = csv_rows(saved(page, "csv", tmp_path / "reviewed.csv"))
    return {int(row["id"]): (row["review"], row["class"], row["note"]) for row in rows}


def open_review(page, path):
    page.set_input_files("#review-file", path)
    expect(page.locator("#toast")).to_contain_text(path.name)
    return page.text_content("#toast")


def test_before_any_review_the_page_exports_what_the_command_wrote(visit, report, tmp_path):
    page = visit(report)
    for kind in ("csv", "geojson", "kml"):
        assert saved(page, kind, tmp_path / kind).read_bytes() == report.with_name(f"findings.{kind}").read_bytes()


def test_a_review_by_keyboard_is_exported_undone_and_redone(visit, survey, report, tmp_path):
    page = reviewed(visit(report))
    features = json.loads(saved(page, "geojson", tmp_path / "a").read_bytes())["features"]
    first, third = (feature["properties"] for feature in features[:2])
    assert [feature["properties"]["id"] for feature in features] == [1, *range(3, 11)]
    assert (first["review"], first["note"]) == ("confirmed", NOTE)
    assert (third["class"], third["detected_class"]) == (NAMES[3], survey.findings[2].class_name)
    assert (third["severity"], third["suggested_severity"]) == ("low", survey.findings[2].severity)
    after = decisions(page, tmp_path)
    assert after[1][2] == f"'{NOTE}"

    press(page, *["Control+z"] * 6)
    assert page.is_disabled("#undo") and page.text_content("#finding-title").startswith("#1 ")
    assert saved(page, "csv", tmp_path / "b").read_bytes() == report.with_name("findings.csv").read_bytes()
    press(page, *["Control+y"] * 6)
    assert decisions(page, tmp_path) == after


def test_candidates_join_when_confirmed_and_a_filter_can_be_judged_or_handed_over(visit, report, tmp_path):
    page = visit(report)
    page.check("#candidates")
    page.fill("#search", "#12")
    page.click("#more-filters summary")
    page.click("#confirm-all")
    assert list(decisions(page, tmp_path)) == [*range(1, 11), 12]
    page.click("#hand-over")
    page.check("#scope-shown")
    assert list(decisions(page, tmp_path)) == [12]


def test_a_review_survives_a_reload_and_travels_as_a_file_or_in_the_page(visit, report, tmp_path):
    page = reviewed(visit(report))
    expected = decisions(page, tmp_path)
    press(page, "r")
    assert decisions(go(page, report), tmp_path) == {key: value for key, value in expected.items() if key != 4}
    file, copy = saved(page, "review", tmp_path / "review.json"), saved(page, "page", tmp_path / "reviewed.html")
    del expected[4]
    elsewhere = visit(copy)
    assert decisions(elsewhere, tmp_path) == expected and elsewhere.title() == "Survey of <u>site</u>"

    elsewhere = visit(report)
    elsewhere.click("#rows [data-id='2']")
    press(elsewhere, "c")
    assert "Took 3 decisions" in open_review(elsewhere, file)
    merged = decisions(elsewhere, tmp_path)
    assert merged.pop(2)[0] == "confirmed" and merged == expected  # The later decision on #2 stands.


def test_files_that_are_not_this_flights_review_change_nothing(visit, survey, report, tmp_path):
    page = reviewed(visit(report))
    file = saved(page, "review", tmp_path / "review.json")
    other = replace(survey, frames=[replace(frame, key=frame.key[::-1]) for frame in survey.frames])
    go(page, written(other, tmp_path / "other"))  # With the same names, numbers and boxes.
    assert "another flight" in open_review(page, file)
    (tmp_path / "cut.json").write_text(file.read_text()[:200])
    (tmp_path / "odd.json").write_text(file.read_text().replace('"rejected"', "7"))
    for path in (tmp_path / "cut.json", tmp_path / "odd.json", report.with_name("findings.geojson")):
        assert "was not opened" in open_review(page, path)
    assert "0 of 10" in page.text_content("#progress")


def test_a_review_follows_its_boxes_when_the_survey_is_run_again(visit, survey, tmp_path):
    page = reviewed(visit(written(survey, tmp_path)))
    first, second, third, *others = survey.findings

    def run_again(*findings):
        renumbered = [replace(finding, number=number) for number, finding in enumerate(findings, 1)]
        renamed = [replace(frame, name=f"{index}.jpg") for index, frame in enumerate(survey.frames)]
        return go(page, written(replace(survey, frames=renamed, findings=renumbered, candidates=[]), tmp_path))

    # Another model draws the first one's box a little aside, in one frame only, and calls it something else.
    moved = first.sightings[0]._replace(box=[value + 1 for value in first.sightings[0].box])
    run_again(replace(others[0], class_name="other"), second, replace(first, class_name="other", sightings=[moved]))
    assert decisions(page, tmp_path) == {
        1: ("unreviewed", "other", ""),
        3: ("confirmed", first.class_name, f"'{NOTE}"),
    }
    assert f"Formerly #3: {NAMES[3]}, confirmed" in page.text_content("#strays")

    run_again(replace(first, sightings=first.sightings + second.sightings), third)
    assert [status for status, *_ in decisions(page, tmp_path).values()] == ["unreviewed", "confirmed"]
    press(page, "j")
    assert "disagree" in page.text_content("#history") and page.input_value("#note") == NOTE
    press(page, "c")
    assert "2 of 2" in go(page, tmp_path / "report.html").text_content("#progress")


def test_a_browser_that_stores_nothing_says_so_and_still_works(visit, report):
    page = visit(report, "Object.defineProperty(window, 'indexedDB', { value: undefined })")
    press(page, "j", "r")
    assert page.is_visible("#not-kept") and listed(page) == list(range(2, 11))


def test_labels_teach_what_was_decided_and_nothing_else(visit, survey, tmp_path):
    """The confirmed finding was missed in one of the frames that show it, where the rejected one is."""
    pairs = ((a, b) for a in survey.findings for b in survey.findings if a is not b and len(a.sightings) > 1)
    good, bad = next((a, b) for a, b in pairs if a.sightings[-1].frame == b.sightings[0].frame)
    missed, good = good.sightings[-1], replace(good, sightings=good.sightings[:-1])
    findings = [good if finding.number == good.number else finding for finding in survey.findings]
    page = visit(written(replace(survey, findings=findings), tmp_path / "out"))
    page.click(f"#rows [data-id='{good.number}']")
    page.once("dialog", lambda dialog: dialog.accept("cracked glass"))
    page.select_option("#class", label="New class…")
    page.click("#confirm")
    page.click(f"#rows [data-id='{bad.number}']")
    page.click("#reject")
    flight = shutil.copytree(survey.frames[0].path.parent, tmp_path / "flight")
    saved(page, "labels", flight / "site-labels.json")

    (split,) = read_dataset(flight).splits.values()
    taught = sorted({sighting.frame for sighting in good.sightings + bad.sightings})
    assert [record.file_name for record in split.records] == [str(flight / survey.frames[i].name) for i in taught]
    for index, record in zip(taught, split.records, strict=True):
        unsure = [f for f in findings + survey.candidates if f.number not in (good.number, bad.number)]
        regions = record.boxes[record.crowd].tolist()
        assert record.boxes[~record.crowd].tolist() == [s.box for s in good.sightings if s.frame == index]
        assert {split.class_names[row] for row in record.classes[~record.crowd]} <= {"cracked glass"}
        assert all(s.box in regions for finding in unsure for s in finding.sightings if s.frame == index)
        assert not any(s.box in regions for s in bad.sightings if s.frame == index)
        if index == missed.frame:
            assert any((np.subtract(missed.box, region) * [1, 1, -1, -1] >= 0).all() for region in regions)

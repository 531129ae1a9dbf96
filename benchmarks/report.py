"""Times the inspector's report on a large synthetic survey: python -m benchmarks.report"""

import argparse
import math
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from playwright.sync_api import Browser, CDPSession, Page, sync_playwright

from aqfnet_d2.output_folder import staged
from aqfnet_d2.surveying.report import write_report
from benchmarks.large_survey import synthetic_survey

# Each resolves once the frame that shows its result has been painted.
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
_OPENED = f"""async () => {{
    while (!document.querySelector("#rows .row")) await {_PAINTED};
    await document.querySelector("#map img").decode();
    await {_PAINTED};
    return performance.now();
}}"""
_TIMED = f"""async ([selector, value]) => {{
    const control = document.querySelector(selector), start = performance.now();
    if (value === null) control.click();
    else Object.assign(control, {{ value }}).dispatchEvent(new Event("input"));
    await {_PAINTED};
    return performance.now() - start;
}}"""
_START_MILLISECONDS = 4000  # For a new browser profile to settle.
_FILTERS = [
    ("#least-score", "0.6"),
    ("#least-score", "0"),
    ("[aria-label=Severity] .chip", None),
    ("[aria-label=Class] .chip", None),
    ("#clear", None),
    ("#search", "hot"),
    ("#search", "0012"),
    ("#clear", None),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--findings", type=int, default=5000)
    parser.add_argument("--frames", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--out", type=Path, help="keep the report in this folder")
    options = parser.parse_args()
    if not (chromium := shutil.which("chromium")):
        parser.error("needs chromium on PATH")

    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch) / "report"
        survey = synthetic_survey(Path(scratch) / "flight", options.findings, options.frames)
        start, cpu_start = time.perf_counter(), time.process_time()
        with staged(out, "survey") as folder:
            write_report(survey, folder)
        print(f"Synthetic survey: {survey.headline}")
        print(f"Writing: {time.perf_counter() - start:.0f} s, with {time.process_time() - cpu_start:.0f} s of CPU time")
        for pattern in ("report.html", "frames/*", "mosaic.tif"):
            print(f"{pattern}: {math.fsum(file.stat().st_size for file in out.glob(pattern)) / 1e6:.1f} MB")
        with sync_playwright() as playwright:
            time_page(
                playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]),
                out / "report.html",
                options.repeats,
            )


def time_page(browser: Browser, report: Path, repeats: int) -> None:
    """Each repeat has a new browser profile, so nothing is cached."""
    timings: dict[str, list[tuple[float, float]]] = {"Opening": [], "Filtering": [], "Confirming a finding": []}
    session = browser.new_browser_cdp_session()
    for _ in range(repeats):
        page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
        page.wait_for_timeout(_START_MILLISECONDS)
        before = _cpu_time(session)
        page.goto(report.resolve().as_uri())
        timings["Opening"].append((page.evaluate(_OPENED), _cpu_time(session) - before))
        timings["Filtering"] += [_time_control(page, session, *control) for control in _FILTERS]
        page.keyboard.press("j")
        timings["Confirming a finding"] += [_time_control(page, session, "#confirm", None) for _ in range(4)]
        page.close()
    for name, pairs in timings.items():
        waits, work = zip(*pairs, strict=True)
        print(f"{name}, {len(waits)} times: {_spread(waits)}; CPU time: {_spread(work)}")


def _time_control(page: Page, session: CDPSession, selector: str, value: str | None) -> tuple[float, float]:
    page.wait_for_timeout(700)  # As a person would.
    before = _cpu_time(session)
    return page.evaluate(_TIMED, [selector, value]), _cpu_time(session) - before


def _cpu_time(session: CDPSession) -> float:
    """Milliseconds so far, of all the browser's processes. Unlike the clock, it does not count other programs."""
    return 1000 * sum(process["cpuTime"] for process in session.send("SystemInfo.getProcessInfo")["processInfo"])


def _spread(times: Sequence[float]) -> str:
    return f"median {statistics.median(times):.0f} ms, most {max(times):.0f} ms"


if __name__ == "__main__":
    main()

import os
import shutil
import subprocess
import sys

from helpers import ROOT, write_text


def test_a_wheel_holds_all_the_source_and_no_data_and_runs_outside_the_checkout(scenes, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name in ("aqfnet_d2", "configs"):
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    for file in [
        *ROOT.glob("datasets/*.py"),
        *ROOT.glob("datasets/readers/*.py"),
        *ROOT.glob("datasets/evaluation/*.py"),
    ]:
        write_text(source / file.relative_to(ROOT), file.read_text(encoding="utf-8"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    write_text(source / "datasets" / "private" / "labels.json", "{}")
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def files(folder):
        found = (
            os.path.relpath(os.path.join(top, n), folder)
            for top, _, names in os.walk(folder, followlinks=True)
            for n in names
        )
        return {name for name in found if not name.endswith(".pyc")}

    assert files(source / "aqfnet_d2") ^ files(site / "aqfnet_d2") == {"datasets/private/labels.json"}

    script = f"""
import aqfnet_d2
from aqfnet_d2.cli import main
assert aqfnet_d2.__file__.startswith({str(site)!r})
main(["train", "--data", {str(scenes)!r}, "--out", "run", "--weights", "none", "--epochs", "1", "--size", "64"])
main(["survey", "--weights", "run/model_best.pth", {str(scenes / "val")!r}, "--out", "survey"])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (tmp_path / "survey" / "report.html").is_file()

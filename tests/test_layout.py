"""Imports run one way, and the light commands stay light."""

import ast
import subprocess
import sys

import pytest
from helpers import ROOT, write_coco

FLOORS = ["cli", "commands", "synthetic", "surveying", "reports", "engine", "deploy", "data", "checkpoint", "modeling"]
FLOORS += ["runtime", "datasets", "inputs", "pictures"]  # Below these, the package's other single files.
SOURCES = [*(ROOT / "aqfnet_d2").rglob("*.py"), *(ROOT / "datasets").rglob("*.py")]


def floor_of(name):
    return FLOORS.index(name) if name in FLOORS else len(FLOORS)


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (
                parts[1]
                for a in node.names
                if len(parts := (prefix + a.name).split(".")) > 1 and parts[0] == "aqfnet_d2"
            )


def test_nothing_imports_from_a_floor_above_it():
    upward = []
    for path in SOURCES:
        floor = next(part for part in path.relative_to(ROOT).with_suffix("").parts if part != "aqfnet_d2")
        if floor not in ("configs", "registration"):  # The latter is the doorway from Detectron2.
            upward += [(str(path), name) for name in imported_names(path) if floor_of(name) < floor_of(floor)]
    assert len(SOURCES) > 100 and not upward


def test_pytorchs_private_names_are_in_one_file():
    private = ("torch._", "torch.utils._", "torch.cpu._", "._version", "._forward_hooks")
    assert {path.name for path in SOURCES if any(word in path.read_text() for word in private)} == {"private.py"}


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True).stdout


def test_help_and_inspect_load_no_pytorch(tmp_path):
    script = """
import contextlib, sys
from aqfnet_d2.cli import main
with contextlib.suppress(SystemExit):
    main(sys.argv[1:])
print({"numpy", "torch", "detectron2", "matplotlib"} & sys.modules.keys())
"""
    assert python(script, "train", "--help").endswith("set()\n")
    assert python(script, "inspect", write_coco(tmp_path, {1: "a"}, [[]])).endswith("{'numpy'}\n")


@pytest.mark.parametrize("imports", ["aqfnet_d2, detectron2.engine", "detectron2.engine, aqfnet_d2"])
def test_the_model_and_data_sets_are_registered_in_either_order(imports, finished_run):
    script = f"""
import sys, {imports}
cfg = detectron2.config.get_cfg()
cfg.merge_from_file(sys.argv[1])
model = detectron2.engine.DefaultPredictor(cfg).model
print(type(model).__name__, "visdrone_val" in detectron2.data.DatasetCatalog.list())
"""
    assert python(script, finished_run / "predictor.yaml") == "AQFNet True\n"

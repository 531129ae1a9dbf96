"""Install environment.yml into a folder, on a machine that has no conda tool.

Usage: create_env.py environment.yml PREFIX. Needs py-rattler and PyYAML from PyPI.
"""

import asyncio
import os
import platform
import sys
from pathlib import Path

import rattler
import yaml


async def create(environment_file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(environment_file.read_text(encoding="utf-8"))
    machine = rattler.VirtualPackage.detect()
    has_nvidia_driver = any(package.into_generic().name.normalized == "__cuda" for package in machine)
    build = "cuda*" if has_nvidia_driver and platform.machine() == "x86_64" else "cpu*"
    if has_nvidia_driver and build == "cpu*":
        print("conda-forge has no CUDA build of Detectron2 for this processor: installing the CPU build.", flush=True)
    specs = [*environment["dependencies"], f"detectron2 * {build}"]
    records = await rattler.solve(environment["channels"], specs, virtual_packages=machine)
    await rattler.install(records, prefix.resolve(), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
    os._exit(0)  # rattler's threads can abort the process while Python shuts down.

"""Optional packages."""

import importlib
import os
import sys
from types import ModuleType

from aqfnet_d2.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    # Both runtimes would otherwise report to their makers from the moment that they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'this needs {module}: run `pip install ".[{extra}]"` in the project\'s folder') from error

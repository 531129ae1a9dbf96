"""What our commands print: a plain log, and one line for an error that is the user's to fix."""

import atexit
import gc
import importlib
import logging
import runpy
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from aqfnet_d2.errors import InputError
from aqfnet_d2.heap import keep_freed_memory

_LOGGER = logging.getLogger("aqfnet_d2")
_FORMAT = logging.Formatter("[%(asctime)s] %(message)s", "%H:%M:%S")
_YOUNG_COLLECTIONS_TO_A_FULL_ONE = 500
_KEPT: list[object] = []  # What --import made: a class is found only while something refers to it.


class _Console(logging.StreamHandler):
    pass


def take_over_process(level: int = logging.INFO, stream: str = "stdout") -> None:
    """The settings that only a command may make, since they change the whole process."""
    handler = _Console(getattr(sys, stream))
    handler.setFormatter(_FORMAT)
    _LOGGER.handlers, _LOGGER.propagate = [handler], False
    _LOGGER.setLevel(level)
    logging.raiseExceptions = False  # A full disk gets its one line from whoever was saving.
    if hasattr(handler.stream, "reconfigure"):
        handler.stream.reconfigure(errors="backslashreplace")  # For file names that are not UTF-8.
    keep_freed_memory()


def collect_less_often() -> None:
    """Walking the libraries' objects, while they load and again at exit, takes a quarter of a short command."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_TO_A_FULL_ONE)
    atexit.register(gc.freeze)


def is_talking() -> bool:
    return any(isinstance(handler, _Console) for handler in _LOGGER.handlers)


def start_time(own_process: bool) -> float:
    """When the user began to wait, as `time.time()`: for a command, before Python and PyTorch were loaded."""
    import psutil

    return psutil.Process().create_time() if own_process else time.time()


@contextmanager
def logging_to(file: Path) -> Iterator[None]:
    """Also writes the progress to a file, without showing more of it than was asked for."""
    level, shown_from = _LOGGER.level, _LOGGER.getEffectiveLevel()
    handler = logging.FileHandler(file, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(_FORMAT)

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            for outer in [*handlers, *(logging.root.handlers if propagates else [])]:
                if record.levelno >= outer.level:
                    outer.handle(record)

    handlers, propagates = _LOGGER.handlers, _LOGGER.propagate
    _LOGGER.handlers, _LOGGER.propagate = [handler, Relay(shown_from)], False
    _LOGGER.setLevel(min(shown_from, logging.INFO))
    try:
        yield
    finally:
        _LOGGER.handlers, _LOGGER.propagate = handlers, propagates
        _LOGGER.setLevel(level)
        handler.close()


def import_components(modules: Sequence[str]) -> None:
    """Modules by name, from the current folder too; or Python files, such as a config that defines a component."""
    for module in modules:
        try:
            if not module.endswith(".py"):
                sys.path.append(str(Path.cwd()))
                importlib.import_module(module)
            elif "from ." in Path(module).read_text(encoding="utf-8"):  # Only a config imports so, outside a package.
                _KEPT.append(importlib.import_module("detectron2.config").LazyConfig.load(module))
            else:
                _KEPT.append(runpy.run_path(module, run_name=Path(module).stem))
        except Exception as error:  # A module is a program, and can raise anything.
            raise InputError(f"--import {module}: {type(error).__name__}: {error}") from error


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        sys.exit("error: the machine ran out of memory")
    except KeyboardInterrupt:
        sys.exit(130)
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # By name, so that this module needs no PyTorch.
            raise
        sys.exit("error: the GPU ran out of memory; try a smaller batch, input size or model")

"""What our commands print: a plain log, and one line for an error that is the user's to fix."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from detectron2.utils import comm

from aqfnet_d2.errors import InputError


def start_logging(file: Path | None = None) -> None:
    """Only the first process reports progress; the others report problems."""
    logger = logging.getLogger("aqfnet_d2")
    for handler in logger.handlers:
        handler.close()
    logger.handlers = [logging.StreamHandler(sys.stdout)]
    if file and comm.is_main_process():
        logger.handlers.append(logging.FileHandler(file, encoding="utf-8"))
    for handler in logger.handlers:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%H:%M:%S"))
    logger.setLevel(logging.INFO if comm.is_main_process() else logging.WARNING)
    logger.propagate = False
    logging.raiseExceptions = False  # A full disk gets its one line from whoever was saving.
    # Detectron2's loop logs each exception's traceback before raising it again.
    logging.getLogger("detectron2.engine.train_loop").disabled = True


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except torch.OutOfMemoryError:
        sys.exit("error: the GPU ran out of memory; try a smaller batch, input size or model")
    except KeyboardInterrupt:
        sys.exit(130)

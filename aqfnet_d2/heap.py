"""glibc's heap. With another C library these do nothing."""

import ctypes

_C = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    """Stop it from handing large blocks back to the kernel, which then has to clear them again on every step.

    This changes the whole process, so only our own commands call it.
    """
    if hasattr(_C, "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            _C.mallopt(option, 2**31 - 1)


def release_holes() -> None:
    """A small result that is kept can pin the place of a freed picture, so memory would grow by a picture a frame."""
    if hasattr(_C, "malloc_trim"):
        _C.malloc_trim(0)

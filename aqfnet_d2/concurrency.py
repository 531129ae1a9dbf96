"""Work on threads that keeps its order and a bounded lead."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def map_ahead[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    weigh: Callable[[Item], float] = lambda item: 1,
    threads: int | None = None,
) -> Iterator[Result]:
    """Like `map`, with results of a total weight up to `ahead` made while the caller works on earlier ones."""
    with ThreadPoolExecutor(threads or min(core_count(), 16)) as pool:
        pending: deque[tuple[Future[Result], float]] = deque()
        for item in items:
            pending.append((pool.submit(function, item), weigh(item)))
            while len(pending) > 1 and sum(weight for _, weight in pending) > ahead:
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()

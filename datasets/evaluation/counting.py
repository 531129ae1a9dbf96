"""How well CCM allots queries (the paper's Table 9 and Fig. 11)."""

from collections.abc import Sequence

import numpy as np


def level_confusion(object_counts: Sequence[float], levels: Sequence[int], bounds: Sequence[int]) -> np.ndarray:
    """Images by true level (rows) and by predicted level."""
    confusion = np.zeros((len(bounds) + 1, len(bounds) + 1), dtype=np.int64)
    np.add.at(confusion, (np.searchsorted(bounds, object_counts), np.array(levels)), 1)
    return confusion


def counting_scores(confusion: np.ndarray, budgets: Sequence[int]) -> dict[str, float]:
    share = confusion / confusion.sum()
    true, predicted = np.indices(confusion.shape)
    query_error = np.array(budgets)[predicted] - np.array(budgets)[true]
    rates = {
        "accuracy": true == predicted,
        "adjacent_accuracy": abs(true - predicted) <= 1,
        "under_allocation": predicted < true,
        "over_allocation": predicted > true,
    }
    return {name: 100 * float(share[cells].sum()) for name, cells in rates.items()} | {
        "query_MAE": float((share * abs(query_error)).sum()),
        "query_RMSE": float((share * query_error**2).sum() ** 0.5),
    }

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aqfnet_d2.engine import timetable


@given(st.floats(0.05, 3), st.floats(0.3, 3), st.floats(0, 20), st.integers(0, 100))
def test_a_deadline_ends_the_schedule_in_time_however_the_speed_changes(step, slowdown, evaluation, seed):
    now, rng, shares = 0.0, np.random.default_rng(seed), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timetable, "time", SimpleNamespace(monotonic=lambda: now, time=lambda: now))
        deadline = timetable.Deadline(600, started=-10, steps_per_epoch=7)
        deadline.expect_evaluation(evaluation)
        while len(shares) < deadline.steps:
            shares.append(deadline.moment(len(shares)).share)
            seconds = step * (slowdown if now > 200 else 1) * rng.uniform(0.9, 1.1)
            now += seconds
            deadline.note_step(len(shares), seconds)
    assert 600 - deadline.reserve - 10 < 10 + now < 600 - evaluation
    assert shares == sorted(shares) and shares[0] == 0 and shares[-1] > 0.95 and deadline.moment(len(shares)).share == 1

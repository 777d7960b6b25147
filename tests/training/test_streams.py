from collections import Counter

import numpy as np
import pytest

from ebmlib._training.streams import AgnosticStream, AwareStream, task_shares


def test_aware_stream_stays_in_its_task_and_repeats_nothing_within_a_pass():
    stream = AwareStream(np.array([0, 35, 40]), iters=6, batch_size=10, seed=0)
    batches = [stream.positions(step).tolist() for step in range(12)]
    passes = [np.concatenate(batches[start : start + 3]) for start in (0, 3)]
    assert all(len(set(drawn)) == 30 and drawn.max() < 35 for drawn in passes)
    assert passes[0].tolist() != passes[1].tolist()
    assert all(sorted(batch) == [35, 36, 37, 38, 39] for batch in batches[6:])


def test_joint_stream_keeps_earlier_tasks():
    stream = AwareStream(np.array([0, 10, 20, 30]), iters=2, batch_size=10, seed=0, cumulative=True)
    assert sorted([*stream.positions(2), *stream.positions(3)]) == list(range(20))


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (0, [1, 0, 0]),
        (0.75, [1, 0, 0]),
        (0.875, [0.75, 0.25, 0]),
        (1, [0.5, 0.5, 0]),
        (1.25, [0, 1, 0]),
        (2.125, [0, 0.25, 0.75]),
        (2.99, [0, 0, 1]),
    ],
)
def test_agnostic_shares_ramp_over_half_a_task(time, expected):
    assert task_shares(int(time * 8000), 8000, 3) == pytest.approx(expected, abs=1e-3)


def test_agnostic_stream_mixes_by_those_shares():
    stream = AgnosticStream(np.array([0, 2, 4, 6]), iters=8000, batch_size=8000, seed=0)
    counts = Counter(stream.positions(7000).tolist())
    shares = [counts[position] / 8000 for position in range(6)]
    assert shares == pytest.approx([0.375, 0.375, 0.125, 0.125, 0, 0], abs=0.02)

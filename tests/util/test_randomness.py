from scipy import stats

from ebmlib._util.randomness import random_stream


def test_random_streams_depend_on_every_argument_and_look_uniform():
    keys = [(0, "a", 1), (1, "a", 1), (0, "b", 1), (0, "a", 2), (0, "a", 1, 0), (0, "a")]
    assert len({random_stream(*key).random() for key in keys * 2}) == len(keys)
    firsts = [random_stream(0, "a", step).random() for step in range(3000)]
    assert stats.kstest(firsts, "uniform").pvalue > 0.01

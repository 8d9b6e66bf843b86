import numpy as np
import pytest
from scipy import stats

from stream_boost.monitor.detectors.bins import tabulate_numbers, tabulate_presence
from stream_boost.monitor.detectors.statistics import compare, scatter, scatter_of_pair


@pytest.mark.parametrize("seed", range(5))
def test_compare_agrees_with_scipy(seed):
    before, after = np.random.default_rng(seed).integers(1, 60, (2, 6))
    distance, evidence, probe = compare(before, after, True, 0.0)
    samples = [np.repeat(np.arange(6), counts) for counts in (before, after)]
    assert distance == pytest.approx(stats.ks_2samp(*samples).statistic)

    splits = [[[c[:k].sum(), c[k:].sum()] for c in (before, after)] for k in range(1, 6)]
    g = [stats.chi2_contingency(split, False, "log-likelihood").statistic for split in splits]
    assert (evidence, probe) == (pytest.approx(max(g)), np.argmax(g))

    variation = np.abs(before / before.sum() - after / after.sum()).sum() / 2
    assert compare(before, after, False, 0.0)[0] == pytest.approx(variation)


def test_scatter_of_two_bins_is_chi_square_over_its_freedom():
    table = np.random.default_rng(0).integers(1, 50, (10, 2))
    seen, expected, freedom = scatter(table, table.sum(axis=0), True)
    oracle = stats.chi2_contingency(table)
    assert (seen / expected, freedom) == (pytest.approx(oracle.statistic / 9), oracle.dof)


@pytest.mark.parametrize("ordered", [True, False])
def test_the_scatter_of_a_pair_is_that_of_its_table(ordered):
    table = np.random.default_rng(0).integers(0, 50, (2, 7))
    assert scatter_of_pair(*table, ordered) == pytest.approx(
        scatter(table, table.sum(axis=0), ordered)
    )


def test_bins_hold_their_upper_edge_and_leave_out_nan():
    numbers = np.array([-np.inf, 0.0, 0.5, 1.0, np.inf, np.nan])
    table = tabulate_numbers(numbers, np.array([0.0, 1.0]))
    assert table.sum(axis=0).tolist() == [2, 2, 1]
    assert tabulate_presence(table, 6).sum(axis=0).tolist() == [1, 5]

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model

from radseek.fusion.ridge import GroupHeldOutRidge
from radseek.methods.folds import compute_hold_out_groups


def make_problem(seed):
    rng = np.random.default_rng(seed)
    Z, Y = (rng.normal(size=(30, 2, width)).astype(np.float32) for width in (5, 3))
    return rng, Z, Y, rng.integers(14, size=30)


@given(st.integers(0, 99))
def test_held_out_scores_equal_refit_without_the_group(seed):
    _, Z, Y, groups = make_problem(seed)
    labelled = np.arange(25)
    scores = GroupHeldOutRidge.fit(Z, labelled, groups, 0.5).solve(Z, Y)[1]
    for row in (0, 29):
        training = labelled[groups[labelled] != groups[row]] if row in labelled else labelled
        reference = linear_model.Ridge(0.5, fit_intercept=False)
        reference.fit(Z[training].reshape(-1, 5), Y[training].reshape(-1, 3))
        assert np.allclose(scores[row], reference.predict(Z[row]), atol=1e-3)


@given(st.integers(0, 99), st.integers(0, 6))
def test_extend_equals_fit_for_any_order_and_grouping(seed, added_count):
    rng, Z, Y, groups = make_problem(seed)
    index_map, previous_groups = rng.permutation(30)[:24], rng.integers(14, size=24)
    previous_groups[:12] = groups[index_map[:12]]
    previous = GroupHeldOutRidge.fit(Z[index_map], np.arange(18), previous_groups, 0.5)
    labelled = np.sort(index_map[: 18 + added_count])
    extended = previous.extend(Z, labelled, groups, index_map).solve(Z, Y)
    for actual, expected in zip(
        extended, GroupHeldOutRidge.fit(Z, labelled, groups, 0.5).solve(Z, Y), strict=True
    ):
        assert np.allclose(actual, expected, atol=1e-3)


def test_holds_out_whole_patient_unless_that_removes_the_class():
    groups = compute_hold_out_groups(list("aaaabbb"), list("ppqqrrr"), list("1234556"))
    assert np.unique(groups, return_inverse=True)[1].tolist() == [0, 0, 1, 1, 2, 2, 3]

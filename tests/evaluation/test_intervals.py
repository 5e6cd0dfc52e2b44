import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from radseek.errors import InputError
from radseek.evaluation.intervals import compute_balanced_proportion_interval, mean_interval


def draw_uneven_patients(rng, count):
    patient = np.repeat(np.arange(count), rng.integers(1, 30, count))
    return rng.normal(size=count)[patient] + rng.normal(size=len(patient)), patient


def draw_proportions_by_keyword(rng, count):
    keyword = np.repeat(np.arange(count), 10)
    return rng.random(len(keyword)) < rng.beta(4, 1, count)[keyword], keyword


#: How to draw the values of some groups, their true mean, and the minimum coverage accepted.
#: With 1,000 samples, a coverage of 95% is measured to within about 1.5 points.
POPULATIONS = {
    "normal": (lambda rng, n: (rng.normal(size=n), None), 0, 0.935),
    "precisions near 1": (lambda rng, n: (rng.beta(2, 0.7, n), None), 2 / 2.7, 0.935),
    "all or nothing": (lambda rng, n: (rng.beta(0.5, 0.5, n), None), 0.5, 0.935),
    "uneven patients": (draw_uneven_patients, 0, 0.935),
    "nearly unanimous": (lambda rng, n: (rng.random(n) < 0.9, None), 0.9, 0.935),
    "proportions by keyword": (draw_proportions_by_keyword, 0.8, 0.935),
    "a long tail": (lambda rng, n: (rng.exponential(size=n), None), 1, 0.91),
}


@pytest.mark.parametrize("groups", [6, 12])
@pytest.mark.parametrize("population", POPULATIONS)
def test_interval_keeps_coverage_with_few_groups(population, groups):
    draw, truth, min_coverage = POPULATIONS[population]
    rng = np.random.default_rng(groups)
    _, low, high = np.transpose([mean_interval(*draw(rng, groups)) for _ in range(1000)])
    assert np.mean((low <= truth) & (truth <= high)) >= min_coverage


@pytest.mark.parametrize("groups", [6, 12])
def test_joint_coverage_needs_bonferroni_correction(groups):
    studies = np.random.default_rng(0).normal(size=(400, 10, groups))

    def check_joint_coverage(study, comparisons):
        intervals = (mean_interval(values, comparisons=comparisons) for values in study)
        return all(low <= 0 <= high for _, low, high in intervals)

    assert np.mean([check_joint_coverage(study, 10) for study in studies]) >= 0.93
    assert np.mean([check_joint_coverage(study, 1) for study in studies]) < 0.8


def test_matches_student_and_clopper_pearson_intervals():
    values = np.array([1.0, 2, 4, 6, 8, 9])
    assert mean_interval(values)[1:] == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert mean_interval([True] * 8)[1:] == pytest.approx(stats.binomtest(8, 8).proportion_ci())


@given(st.integers(0, 1000), st.integers(2, 40))
def test_interval_is_invariant_to_duplicates_and_symmetric_in_sign(seed, count):
    values = np.random.default_rng(seed).exponential(size=count)
    mean, low, high = mean_interval(values)
    assert low < mean < high
    copies = mean_interval(values.repeat(9), np.arange(count).repeat(9))
    assert copies == pytest.approx((mean, low, high))
    assert mean_interval(-values) == pytest.approx((-mean, -high, -low))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_fraction_interval_is_clipped_to_unit_range(values):
    mean, low, high = mean_interval(values)
    assert mean_interval(values, share=True) == (mean, max(low, 0), min(high, 1))


def test_clips_and_validates_only_fractions():
    assert mean_interval([1.0, 1.0, 0.8]).high > 1 == mean_interval([1, 1, 0.8], share=True).high
    with pytest.raises(InputError, match="between 0 and 1"):
        mean_interval([0.5, -0.1], share=True)


#: The classes of the IRMA sample that have six images of one code.
CLASS_OF_IMAGE = np.repeat(
    np.arange(19), [194, 25, 23, 22, 20, 17, 14, 13, 12, 11, 10, 10, 10, 9, 9, 7, 6, 6, 6]
)


def draw_independent_errors(rng):
    rates = rng.beta(0.45, 2.55, 19)
    return rng.random(len(CLASS_OF_IMAGE)) < rates[CLASS_OF_IMAGE], rates.mean()


def draw_cross_validated_errors(rng):
    """The nearest class mean in ten folds, and its error on new points of the same classes."""
    centres, new_classes = 0.85 * rng.normal(size=(19, 20)), np.arange(19).repeat(40)
    points = centres[CLASS_OF_IMAGE] + rng.normal(size=(len(CLASS_OF_IMAGE), 20))
    new_points = centres[new_classes] + rng.normal(size=(10, len(new_classes), 20))
    fold, wrong, truth = np.arange(len(points)) % 10, np.zeros(len(points), bool), []
    for fold_index in range(10):
        is_test = fold == fold_index
        members = np.eye(19)[CLASS_OF_IMAGE[~is_test]].T
        means = members @ points[~is_test] / members.sum(axis=1, keepdims=True)
        queries = np.vstack([points[is_test], new_points[fold_index]])
        predicted = (queries @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)
        wrong[is_test] = predicted[: is_test.sum()] != CLASS_OF_IMAGE[is_test]
        truth.append(np.mean(predicted[is_test.sum() :] != new_classes))
    return wrong, np.mean(truth)


@pytest.mark.parametrize("draw", [draw_independent_errors, draw_cross_validated_errors])
def test_balanced_proportion_keeps_coverage_with_small_classes(draw):
    rng, images, covered = np.random.default_rng(0), np.arange(len(CLASS_OF_IMAGE)), []
    for _ in range(400):
        wrong, truth = draw(rng)
        _, low, high = compute_balanced_proportion_interval(wrong, images, CLASS_OF_IMAGE)
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.93


def test_balanced_proportion_weights_classes_equally_and_ignores_repeats():
    wrong, classes = np.arange(120) >= 110, np.repeat(["large", "small"], [100, 20])
    once = compute_balanced_proportion_interval(wrong, np.arange(120), classes)
    thrice = compute_balanced_proportion_interval(
        wrong.repeat(3), np.arange(120).repeat(3), classes.repeat(3)
    )
    assert once.mean == 0.25
    assert thrice == pytest.approx(once, abs=0.002)
    assert compute_balanced_proportion_interval([True, False, True], [0, 1, 2], list("aab")) == (
        0.75,
        0,
        1,
    )


def test_single_group_gives_unbounded_interval():
    assert mean_interval([1.0, 3.0], ["a", "a"]) == (2, -np.inf, np.inf)


def test_rejects_groups_of_wrong_shape():
    with pytest.raises(InputError, match="groups must have shape"):
        mean_interval([1.0, 2.0], ["a"])


@pytest.mark.parametrize("seed_count", [3, 5])
def test_interval_covers_variation_between_seeds(seed_count):
    rng, coverage = np.random.default_rng(0), []
    seeds, groups = np.divmod(np.arange(seed_count * 100), 100)
    for _ in range(400):
        values = rng.normal(0, 0.2, seed_count)[seeds] + rng.normal(size=100)[groups]
        values += rng.normal(size=len(seeds))
        intervals = mean_interval(values, groups), mean_interval(values, groups, seeds=seeds)
        coverage.append([low <= 0 <= high for _, low, high in intervals])
    without_seeds, with_seeds = np.mean(coverage, axis=0)
    assert without_seeds < 0.9
    assert with_seeds >= 0.93


def test_balanced_proportion_widens_when_seeds_disagree():
    seeds, groups = np.divmod(np.arange(600), 200)
    arguments = groups % 10 < 1 + 3 * seeds, groups, groups // 100
    pooled = compute_balanced_proportion_interval(*arguments)
    seeded = compute_balanced_proportion_interval(*arguments, seeds=seeds)
    assert seeded.low < pooled.low < pooled.mean == seeded.mean < pooled.high < seeded.high

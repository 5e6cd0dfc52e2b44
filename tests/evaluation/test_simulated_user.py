import numpy as np

from radseek.evaluation.simulated_user import simulate_user


def test_marks_top_unmarked_candidates_until_none_remains():
    truth, judgements = np.array([False, True, False, True, True]), []

    def reverse_scores(scores, marked, relevant):
        judgements.append(relevant.tolist())
        return -scores

    rounds = list(
        simulate_user(np.array([5, 4, 3, 2, 1]), truth, reverse_scores, rounds=4, marks=2)
    )
    assert [state.order[0] for state in rounds] == [0, 4, 0, 4, 0]
    marked = [0, 1, 4, 3, 2]
    assert [state.marked.tolist() for state in rounds] == [marked[:n] for n in (0, 2, 4, 5, 5)]
    assert judgements[1] == [False, True, True, True]


def test_an_empty_result_needs_no_feedback():
    rounds = simulate_user(np.empty(0), np.empty(0, bool), refine=None)
    assert [len(state.order) for state in rounds] == [0, 0, 0, 0]


def test_images_that_are_not_shown_are_never_marked():
    shown = np.array([False, True, False, True, True])
    *_, last = simulate_user(-np.arange(5), shown, lambda s, *_: s, marks=2, shown=shown)
    assert last.marked.tolist() == [1, 3, 4]
    assert shown.sum() == 3

import pandas as pd

from radseek.collection.sources import open_collection
from radseek.study import transfer


def test_each_choice_covers_every_target_image_and_labels_do_not_leak(tmp_path, save, monkeypatch):
    """The images are noise, so only a labelled image is reliably its own prediction."""
    for name, value in {"MIN_CLASS_SIZE": 2, "LABEL_BUDGET": 2, "PAGE_SIZE": 1}.items():
        monkeypatch.setattr(transfer, name, value)
    for seed in range(18):
        save(
            tmp_path / ("source" if seed < 6 else "target") / "abc"[seed % 3] / f"{seed}.png", seed
        )
    answers = transfer.simulate_labelling(
        *(open_collection(tmp_path / n) for n in ("source", "target"))
    )
    errors, _ = transfer.summarize_labelling(answers)
    assert list(errors["images"]) == [12, 12, 12]
    assert errors["error"].min() > 0.2
    assert errors["error"][1:].max() <= 10 / 12


def test_confusions_count_only_the_errors_after_suggested_labels():
    rows = [("suggested", "a", "b")] * 2 + [("suggested", "a", "a"), ("at random", "b", "a")]
    answers = pd.DataFrame(rows, columns=["choice", "label", "prediction"]).assign(group=range(4))
    assert transfer.summarize_labelling(answers)[1].to_numpy().tolist() == [["a", "b", 2]]

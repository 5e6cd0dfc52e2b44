import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from radseek import Archive
from radseek.bench.workspace import Workspace
from radseek.collection.collection import Collection
from radseek.collection.decisions import ConflictError, Decisions, get_default_table_path
from radseek.collection.directory_loader import build_image_table, build_skipped_table
from radseek.collection.labels.overlay import overlay_labels
from radseek.collection.sources import open_collection
from radseek.errors import InputError

NAMES = [f"ward/{letter}.png" for letter in "abcdefgh"]
A, B, C = NAMES[:3]


def build_collection(root=Path("/scans"), **columns):
    return Collection(
        "ward",
        build_image_table(NAMES, NAMES, NAMES, **columns),
        build_skipped_table([]),
        root=root,
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.csv"


def read_cell(path, image, column="label", **base_columns):
    """Return the cell that a new `Decisions` reads."""
    return (
        Decisions(build_collection(**base_columns), path)
        .collection.table.set_index("image")
        .loc[image, column]
    )


def test_decision_is_saved_at_once(path):
    collection = build_collection()
    decisions = Decisions(collection, path)
    assert decisions.collection is collection and not list(path.parent.iterdir())
    decisions.label([A, B], "Hand")
    decisions.label(C, " hand ")
    assert pd.read_csv(path).to_numpy().tolist() == [[name, "Hand", "person"] for name in NAMES[:3]]
    assert decisions.collection.labels.tolist() == ["Hand"] * 3 + [""] * 5


def test_users_rows_and_columns_are_kept(path):
    path.write_text('My list\nNote;File name;Class\n"x;y";a;foot\n=1+1;c.png;007\nz;B.PNG;knee\n')
    Decisions(build_collection(), path).label(A, "hand")
    assert path.read_text("utf-8-sig").splitlines() == [
        "My list",
        "Note;File name;Class;label_source",
        '"x;y";a;hand;person',
        "=1+1;c.png;007;",
        "z;B.PNG;knee;",
    ]
    assert read_cell(path, B, "label_source") == "table"


def test_unrelated_file_is_rejected(path):
    path.write_text("my thesis")
    with pytest.raises(InputError, match="expected a column"):
        Decisions(build_collection(), path)


def test_guess_stays_guess_until_labelled(path):
    path.write_text(f"image,label,label_source\n{A},hand,guess\n{B},hand,guess\n")
    decisions = Decisions(build_collection(), path)
    decisions.tag("metal", yes=A)
    decisions.label(B, "hand")
    assert [read_cell(path, name, "label_source") for name in (A, B)] == ["guess", "person"]


def test_corrected_label_loses_checked_and_irma_code(path):
    base_columns = {"label": ["hand"] * 8, "irma_code": ["1121-110-414-700"] * 8}
    decisions = Decisions(build_collection(**base_columns), path)
    decisions.keep_label(A)
    assert read_cell(path, A, "checked", **base_columns) == "yes" and read_cell(
        path, A, "irma_code", **base_columns
    )
    decisions.label(A, "foot")
    assert (
        read_cell(path, A, "checked", **base_columns)
        == read_cell(path, A, "irma_code", **base_columns)
        == ""
    )


def test_tag_moves_between_columns(path):
    decisions = Decisions(build_collection(), path)
    decisions.tag("metal", yes=[A, B])
    decisions.tag("cast", yes=A)
    decisions.tag("Metal", no=B)
    assert read_cell(path, A, "tags") == "metal; cast"
    assert (read_cell(path, B, "tags"), read_cell(path, B, "not_tags")) == ("", "Metal")


@pytest.mark.parametrize(
    "decide",
    [
        lambda decisions: decisions.label(A, " "),
        lambda decisions: decisions.label(A, "x" * 201),
        lambda decisions: decisions.label("unknown.png", "hand"),
        lambda decisions: decisions.tag("a; b", yes=A),
        lambda decisions: decisions.tag("metal", yes=A, no=A),
    ],
)
def test_invalid_decision_writes_nothing(path, decide):
    with pytest.raises(InputError):
        decide(Decisions(build_collection(), path))
    assert not path.exists()


LABELS = st.sampled_from(["hand", "=1+1", "-", 'a,"b"', "Schädel", "NA"])


@given(st.lists(st.tuples(st.sampled_from(NAMES[:3]), LABELS, st.booleans()), max_size=5))
def test_undoing_every_decision_restores_collection(tmp_path_factory, operations):
    path = tmp_path_factory.mktemp("undo") / "labels.csv"
    start = build_collection(label=["foot"] * 8, label_source=["folder"] * 8)
    decisions, applied_edits = Decisions(start, path), []
    for image, text, is_label in operations:
        applied_edits.append(
            decisions.label(image, text) if is_label else decisions.tag(text, image)
        )
        assert read_cell(path, image, "label" if is_label else "tags").endswith(text)
        assert decisions.collection.table.equals(Decisions(start, path).collection.table)
        assert ",=" not in path.read_text()
    for edits in reversed(applied_edits):
        decisions.undo(edits)
    assert decisions.collection.table.equals(start.table) and not decisions.find_overwritten_edits()


def test_undo_keeps_later_decision_of_other_process(path):
    first = Decisions(build_collection(), path)
    edits = first.label([A, B], "hand")
    Decisions(build_collection(), path).label(A, "foot")
    first.undo(edits)
    assert [read_cell(path, A), read_cell(path, A, "label_source"), read_cell(path, B)] == [
        "foot",
        "person",
        "",
    ]


def test_concurrent_writers_lose_nothing(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: Decisions(build_collection(), path).label(name, name[5]), NAMES))
    assert "".join(Decisions(build_collection(), path).collection.labels) == "abcdefgh"


def test_external_edit_is_read_and_kept(path):
    decisions = Decisions(build_collection(), path)
    decisions.label(A, "hand")
    path.write_text(path.read_text().replace("hand", "foot"))
    assert decisions.collection.labels[0] == "foot" and not decisions.find_overwritten_edits()
    decisions.label(B, "knee")
    assert [read_cell(path, A), read_cell(path, B)] == ["foot", "knee"]


def test_overwritten_decisions_can_be_restored_or_discarded(path):
    Decisions(build_collection(), path).label(A, "hand")
    older_copy = path.read_text()
    Decisions(build_collection(), path).label([B, C], "knee")
    path.write_text(older_copy.replace("hand", "foot"))
    decisions = Decisions(build_collection(), path)
    overwritten = decisions.find_overwritten_edits()
    decisions.redo([edit for edit in overwritten if edit.image == B])
    decisions.accept_overwrite([edit for edit in overwritten if edit.image == C])
    assert decisions.collection.labels[:3].tolist() == ["foot", "knee", ""]
    assert not decisions.find_overwritten_edits()


def test_full_disk_is_reported_and_table_is_unchanged(path, monkeypatch):
    decisions = Decisions(build_collection(), path)
    decisions.label(A, "hand")
    before = path.read_bytes()

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match=r"Not saved.*No space"):
        decisions.label(B, "foot")
    assert path.read_bytes() == before and decisions.collection.labels[1] == ""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_kill_while_saving_loses_nothing(path):
    Decisions(build_collection(), path).label(A, "hand")
    code = f"""
import os, runpy
test = runpy.run_path({__file__!r})
signals = iter([0, {int(signal.SIGKILL)}])  # after the history is written, and before the table is
os.fsync = lambda _: os.kill(os.getpid(), next(signals))
test["Decisions"](test["build_collection"](), {str(path)!r}).label({B!r}, "foot")
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    decisions = Decisions(build_collection(), path)
    assert decisions.collection.labels[:2].tolist() == ["hand", ""]
    decisions.redo(decisions.find_overwritten_edits())
    assert read_cell(path, B) == "foot"
    assert not list(path.parent.glob(".*.csv"))


def test_default_table_is_per_archive_and_outside_it(tmp_path, monkeypatch):
    monkeypatch.setattr("radseek.collection.decisions.user_data_path", lambda name: tmp_path / name)
    one, other = (
        get_default_table_path(build_collection(tmp_path / directory / "ward"))
        for directory in "xy"
    )
    assert one != other and one.parent == tmp_path / "radseek" / "labels"
    with pytest.raises(InputError, match="among the images"):
        get_default_table_path(build_collection(tmp_path))


def test_new_table_may_not_hide_directory_labels(tmp_path):
    collection = build_collection(tmp_path, label=["hand"] * 8, label_source=["folder"] * 8)
    with pytest.raises(InputError, match="would hide"):
        Decisions(collection, tmp_path / "labels.csv")


def test_new_table_may_not_hide_release_labels(tmp_path):
    release = build_collection(tmp_path, label=["hand"] * 8, label_source=["table"] * 8)
    with pytest.raises(InputError, match="would hide"):
        Decisions(release, tmp_path / "labels.csv")


CODE = "1121-110-414-700"


def test_labelling_table_of_codes_keeps_other_classes(path):
    path.write_text(f"image,irma_code\n{A},{CODE}\n{B},{CODE}\n")
    Decisions(build_collection(), path).label(A, "foot")
    assert [read_cell(path, A), read_cell(path, B)] == ["foot", CODE]


def test_new_row_loads_beside_basenames(path):
    path.write_text("image,label\na.png,hand\n")
    Decisions(build_collection(), path).label(B, "foot")
    assert [read_cell(path, A), read_cell(path, B)] == ["hand", "foot"]


def test_decision_avoids_row_of_unreadable_namesake(path):
    path.write_text("image,label\nward/a.jpg,hand\n")
    collection = replace(
        build_collection(), skipped=build_skipped_table([("ward/a.jpg", "damaged")])
    )
    Decisions(collection, path).label(A, "foot")
    assert Decisions(collection, path).collection.labels[0] == "foot"


def test_row_of_image_added_later_is_kept(path, tmp_path):
    decisions = Decisions(build_collection(tmp_path), path)
    (tmp_path / "later.png").touch()
    path.write_text("image,label\nlater.png,knee\n")
    decisions.label(A, "hand")
    assert pd.read_csv(path)["label"].tolist() == ["knee", "hand"]


def test_rows_of_deleted_images_are_reported_together(path):
    path.write_text(f"image,label\nx.png,knee\n{A},hand\ny.png,knee\nz.png,knee\n")
    with pytest.raises(InputError, match=r"row 2: no image file fits 'x.png'.*no file: 4, 5$"):
        Decisions(build_collection(), path)


def test_undone_decision_allows_deleting_image(path):
    decisions = Decisions(build_collection(), path)
    decisions.label(B, "knee")
    decisions.undo(decisions.label(A, "hand"))
    assert (
        overlay_labels(build_collection().take(range(1, 8)), path).labels.tolist()
        == ["knee"] + [""] * 6
    )


OPERATIONS = st.sampled_from(
    ["label", "keep", "yes", "no", "unknown", "delete", "patient", "reopen"]
)


@settings(max_examples=60)
@given(st.lists(st.tuples(OPERATIONS, st.sampled_from([A, B]), st.sampled_from(["hand", "foot"]))))
@example([("label", A, "foot"), ("label", A, "hand")])
@example([("label", A, "foot"), ("reopen", A, ""), ("delete", A, "")])
@example([("no", A, "hand"), ("unknown", A, "hand")])
@example([("patient", A, "x"), ("patient", B, "x"), ("reopen", A, ""), ("patient", B, "y")])
def test_open_table_equals_fresh_read(tmp_path_factory, operations):
    path = tmp_path_factory.mktemp("history") / "mine.csv"
    path.write_text(f"image,label,patient\n{A},,\n{B},,\n")
    cells = {"label": "hand", "label_source": "table", "irma_code": CODE, "tags": "hand"}
    base_collection = build_collection(**{column: [text] * 8 for column, text in cells.items()})
    decisions = Decisions(base_collection, path)
    for operation, image, text in operations:
        if operation == "label":
            decisions.label(image, text)
        elif operation == "keep":
            decisions.keep_label(image)
        elif operation == "reopen":
            decisions = Decisions(overlay_labels(base_collection, path), path)
        elif operation in ("yes", "no", "unknown"):
            decisions.tag(text, **{operation: image})
        else:  # in a spreadsheet
            sheet = pd.read_csv(path, dtype=str)
            if operation == "patient":
                sheet.loc[sheet["image"] == image, "patient"] = text
            else:
                sheet = sheet[sheet["image"] != image]
            sheet.to_csv(path, index=False)
        assert decisions.collection.table.equals(overlay_labels(base_collection, path).table)


def test_labelling_directory_table_of_codes_keeps_other_classes(sample_directory, tmp_path):
    for name in ("chest.png", "pelvis.png"):
        shutil.copy(sample_directory / "new" / name, tmp_path)
    (tmp_path / "labels.csv").write_text(f"image,irma_code\nchest,{CODE}\npelvis,{CODE}\n")
    Decisions(open_collection(tmp_path), tmp_path / "labels.csv").label("chest.png", "chest")
    assert open_collection(tmp_path).labels.tolist() == ["chest", CODE]


def test_new_row_with_ambiguous_basename_loads_beside_basenames(path):
    names = ["chest/1.png", "hand/1.png", "hand/2.png"]
    collection = replace(build_collection(), table=build_image_table(names, names, names))
    path.write_text("image,label\n2.png,wrist\n")
    Decisions(collection, path).label("chest/1.png", "lung")
    assert overlay_labels(collection, path).labels.tolist() == ["lung", "", "wrist"]


def test_label_of_deleted_file_does_not_pass_to_namesake(path):
    names = ["IM0001", "p2/IM0001", "p2/IM0002"]
    collection = replace(build_collection(), table=build_image_table(names, names, names))
    Decisions(collection, path).label("IM0001", "chest")
    with pytest.raises(InputError, match="IM0001"):
        overlay_labels(collection.take([1, 2]), path)


@pytest.mark.skipif(os.name == "nt", reason="needs RLIMIT_FSIZE")
def test_full_disk_leaves_no_partial_row_in_history(path):
    import resource

    decisions = Decisions(build_collection(), path)
    decisions.label(A, "wrist")
    history = decisions.history.read_bytes()
    byte_limit = len(history) + len(f"\n2027-01-01T00:00:00+00:00,{A},label,wrist,left")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_limit, limits[1]))  # Python ignores SIGXFSZ
    try:
        with pytest.raises(InputError, match="Not saved"):
            decisions.label(A, "left thumb")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert decisions.history.read_bytes() == history
    assert not Decisions(build_collection(), path).find_overwritten_edits()


def test_tag_lost_to_older_copy_is_restored_without_reverting_retyped_label(path):
    decisions = Decisions(build_collection(), path)
    decisions.label(A, "wrist")
    older_copy = path.read_text("utf-8")
    decisions.tag("metal", yes=A)
    path.write_text(older_copy.replace("wrist", "left wrist"), "utf-8")
    decisions.redo(decisions.find_overwritten_edits())
    assert [read_cell(path, A), read_cell(path, A, "tags")] == ["left wrist", "metal"]


@pytest.mark.parametrize(
    ("decided", "current", "is_reported"),
    [("007", "7", True), ("1/2", "01/02/27", True), ("2", "3", False), ("T1", "T2", False)],
)
def test_conversion_by_spreadsheet_is_reported(path, decided, current, is_reported):
    decisions = Decisions(build_collection(), path)
    decisions.label(A, decided)
    path.write_text(f"image,label,label_source\n{A},{current},person\n")
    assert bool(decisions.find_overwritten_edits()) == is_reported


def test_history_of_version_1_is_read_and_extended(path):
    released_history = (
        "\ufefftime,image,column,before,after"
        f"\n2026-12-01T10:00:00+00:00,{A},label,,'=hand"
        f"\n2026-12-01T10:00:00+00:00,{A},label_source,,person"
        f"\n2026-12-01T10:00:01+00:00,{B},lab"
    ).encode()
    decisions = Decisions(build_collection(), path)
    decisions.history.write_bytes(released_history)
    decisions.redo(decisions.find_overwritten_edits())
    assert read_cell(path, A) == "=hand"
    assert decisions.history.read_bytes().startswith(released_history + b"\n")


def test_conflict_on_one_image_saves_none(path):
    decisions = Decisions(build_collection(), path)
    expected = {image: decisions.get_cells(image) for image in (A, B)}
    Decisions(build_collection(), path).label(B, "foot")
    with pytest.raises(ConflictError, match="is now “foot”"):
        decisions.label([A, B], "hand", expected=expected)
    decisions.tag("metal", yes=B, expected=expected)  # a label is no conflict for a tag
    assert decisions.collection.labels[:2].tolist() == ["", "foot"]


@pytest.mark.parametrize("source", ["folder", "table", "header", "guess", "person"])
def test_rename_keeps_source_and_code(path, source):
    columns = {"label": ["Wirst"] * 8, "label_source": [source] * 8, "irma_code": [CODE] * 8}
    decisions = Decisions(build_collection(**columns), path)
    decisions.rename_label("Wirst", "Wrist")
    expected = build_collection(**columns | {"label": ["Wrist"] * 8}).table
    assert decisions.collection.table.equals(expected)
    assert overlay_labels(build_collection(**columns), path).table.equals(expected)


@pytest.fixture
def image_directory(save, tmp_path):
    for seed, name in enumerate(["x/a.png", "x/b.png", "y/c.png"]):
        save(tmp_path / "scans" / name, seed)
    return tmp_path / "scans"


def test_decision_goes_to_selected_label_column(image_directory, path):
    path.write_text("scan,label,region,side\na.png,keep,hand,left\nb.png,keep,foot,\n")
    for column, label in (("region", "wrist"), ("side", "right")):
        collection = open_collection(
            image_directory, path, image_column="scan", label_column=column
        )
        decisions = Decisions(collection, path)
        assert not decisions.find_overwritten_edits()
        decisions.label("x/a.png" if column == "region" else "y/c.png", label)
    assert path.read_text("utf-8-sig").splitlines() == [
        "scan,label,region,side,region_source,side_source",
        "a.png,keep,wrist,left,person,",
        "b.png,keep,foot,,,",
        "y/c.png,,,right,,person",
    ]


@pytest.mark.parametrize("name", ["book.xlsx", "one_hot.csv"])
def test_workbook_and_one_hot_table_are_never_written(image_directory, tmp_path, name):
    table = pd.DataFrame(
        {"image": ["a.png", "b.png", "c.png"], "hand": [1, 1, 0], "foot": [0, 0, 1]}
    )
    path = tmp_path / name
    (table.to_excel if path.suffix == ".xlsx" else table.to_csv)(path, index=False)
    content, archive = path.read_bytes(), Archive(image_directory, labels=path)
    with pytest.raises(InputError, match="not written to a workbook"):
        Decisions(archive.collection, path)
    Workspace(archive).decisions.label("x/a.png", "wrist")
    reopened = Workspace(Archive(image_directory, labels=path))
    assert reopened.collection.labels.tolist() == ["wrist", "hand", "foot"]
    assert path.read_bytes() == content


def test_decision_on_filtered_archive_keeps_other_rows(image_directory, path):
    path.write_text("image,label,tags,site\na.png,hand,metal,1\nb.png,hand,,1\nc.png,foot,,2\n")
    archive = Archive(image_directory, labels=path, where={"site": "1"})
    decisions = Decisions(archive.collection, path)
    decisions.tag("metal", unknown="x/a.png")
    assert decisions.collection.table["tags"].tolist() == ["", ""]
    assert open_collection(image_directory, path).labels.tolist() == ["hand", "hand", "foot"]

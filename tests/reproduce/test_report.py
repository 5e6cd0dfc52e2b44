import re
from dataclasses import replace

import pandas as pd
import pytest
from nbformat.v4 import new_markdown_cell

from radseek.collection.sources import open_collection
from radseek.reproduce.pages import read_chapter
from radseek.reproduce.report import SUMMARY_TABLES, render_report
from radseek.reproduce.results_directory import ResultsDirectory
from radseek.study.context import escape_markdown
from radseek.study.reference_results import FIGURES
from radseek.study.run_config import RunConfig
from radseek.support.files import encode_csv
from radseek.support.settings import Settings


def test_label_is_escaped_in_computed_markdown(write_notebook):
    path = write_notebook("01_a", new_markdown_cell(escape_markdown("<b>x</b> $x^$ *a* _b_")))
    prose = read_chapter(path).body.partition("</details>")[2]
    assert set(re.findall(r"<(\w+)", prose)) == {"p", "span"}


@pytest.mark.parametrize("synthetic", [False, True])
def test_report_opens_with_run_results_unless_synthetic(
    synthetic, write_notebook, store, sample_directory, tmp_path
):
    claim = pd.DataFrame({"paper": ["Ko"], "claim": "<i>Trees</i> win.", "headline": True})
    claim = claim.assign(measure="difference", reported=None, mean=0.25)
    store(claim.assign(verdict="tie"), "unifesp", "verdicts")
    images = replace(open_collection(sample_directory / "scans"), synthetic=synthetic)
    results = ResultsDirectory(tmp_path / "out", RunConfig(images, Settings()), {})
    files = {
        "verdicts.csv": encode_csv(claim.assign(verdict="replicated")),
        "wu_summary.csv": encode_csv(pd.DataFrame({"method": ["<wu>"], "mAP": 0.6789})),
        "10_verdicts.ipynb": write_notebook("10_verdicts").read_bytes(),
    }
    results.add_notebook("10_verdicts", files, {}, 0)

    page = render_report(results, {})
    assert "&lt;i&gt;Trees" in page
    shown_results = re.findall(r"&lt;wu&gt;</td><td>0.679|[\w ]+: <b>\w+(?=</b> \(0.250\))", page)
    run_results = [] if synthetic else ["&lt;wu&gt;</td><td>0.679", "This run: <b>replicated"]
    assert shown_results == [*run_results, "UNIFESP: <b>tie"]


@pytest.mark.parametrize("name", SUMMARY_TABLES)
def test_summary_table_is_one_that_the_study_writes(name):
    assert (FIGURES / "irma-sample" / f"{name}.csv").exists()

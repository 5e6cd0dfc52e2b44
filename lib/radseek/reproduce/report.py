"""report.html: the findings, the settings, an index of the papers' figures, and every notebook."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import jinja2
import pandas as pd
from pygments.formatters import HtmlFormatter

from radseek.reproduce.pages import Chapter, read_chapter
from radseek.reproduce.results_directory import ResultsDirectory
from radseek.study.reference_results import TITLES, format_credits, read_reference, read_table
from radseek.support.settings import Settings

_PAPERS = {"wu": "Wu, Sun and Wang (2012)", "ko": "Ko, Lee and Nam (2012)"}
_PAPER_OUTPUT_NAME = re.compile(r"(wu|ko)_(fig|table)(\d+)([a-z-]*)_(.+)")
_VERDICT_COLUMNS = ["paper", "claim", "headline", "measure", "reported", "mean", "verdict"]
#: The tables with which a report on real images opens, if the run wrote them.
SUMMARY_TABLES = {
    "beyond_summary": "Error and mean average precision of each method",
    "wu_summary": "Search by example",
    "ko_extra_error_rates": "Classification error",
    "audit_summary": "The collection",
}


class _PaperLink(NamedTuple):
    """A link to an output that repeats a paper's figure or table. Links sort in paper order."""

    output_type: str
    number: int
    part: str
    subject: str
    anchor: str


def render_report(results: ResultsDirectory, failures: Mapping[str, str]) -> str:
    """Return report.html for the current notebooks. `failures` maps others to their errors."""
    images, settings = results.config.collection, results.config.settings
    entries = results.get_current_entries()
    omitted = dict.fromkeys(
        results.entries.keys() - entries.keys(), "It last ran on other data or settings."
    )
    omitted |= {
        name: "It has been edited since it ran."
        for name in entries
        if results.is_edited(f"{name}.ipynb")
    }
    omitted |= failures
    entries = {name: entry for name, entry in entries.items() if name not in omitted}
    chapters = [read_chapter(results.path / f"{name}.ipynb", entries) for name in entries]

    # Synthetic images support no finding.
    tables = {} if images.synthetic else _read_finding_tables(results, entries)
    verdicts = tables.pop("verdicts", pd.DataFrame(columns=_VERDICT_COLUMNS))
    reference = read_reference("verdicts", _VERDICT_COLUMNS)
    if len(verdicts) and settings == Settings() and not results.config.option_descriptions:
        reference = reference[reference["collection"] != images.name]  # this run repeats it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("radseek.reproduce"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.tests["missing"] = pd.isna
    environment.filters["cell"] = _format_cell
    return environment.get_template("report.html").render(
        images=images,
        options=results.config.option_descriptions,
        settings=asdict(settings),
        default_settings=asdict(Settings()),
        summary_tables={SUMMARY_TABLES[name]: table for name, table in tables.items()},
        claims=_group_headline_claims(verdicts.assign(collection="This run")),
        reference_claims=_group_headline_claims(reference),
        credits=format_credits(reference["collection"]),
        collection_titles=TITLES,
        chapters=chapters,
        entries=entries,
        omitted=omitted,
        paper_links=_find_paper_links(chapters),
        highlight_css=HtmlFormatter().get_style_defs(".highlight"),
    )


def _read_finding_tables(
    results: ResultsDirectory, entries: Mapping[str, dict]
) -> dict[str, pd.DataFrame]:
    """Return the verdicts and summary tables that `entries` wrote and that are still unedited."""
    file_names = {name for entry in entries.values() for name in entry["files"]}
    paths = [results.path / f"{name}.csv" for name in (*SUMMARY_TABLES, "verdicts")]
    return {
        path.stem: read_table(path)
        for path in paths
        if path.name in file_names and path.exists() and not results.is_edited(path.name)
    }


def _format_cell(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:z.3f}" if isinstance(value, float) else str(value)


def _group_headline_claims(verdicts: pd.DataFrame) -> dict[str, dict[str, list[dict]]]:
    """Return the rows of the headline claims, by the paper's title and then by claim."""
    grouped: dict[str, dict[str, list[dict]]] = {}
    for row in verdicts[verdicts["headline"].astype(bool)].to_dict("records"):
        paper_title = _PAPERS.get(row["paper"].lower(), row["paper"])
        grouped.setdefault(paper_title, {}).setdefault(row["claim"], []).append(row)
    return grouped


def _find_paper_links(chapters: Sequence[Chapter]) -> dict[str, list[_PaperLink]]:
    """Return, by the paper's title, the outputs that are named like `wu_fig5_precision_recall`."""
    links: dict[str, list[_PaperLink]] = {title: [] for title in _PAPERS.values()}
    for chapter in chapters:
        for name, anchor in chapter.named_outputs.items():
            if match := _PAPER_OUTPUT_NAME.fullmatch(name):
                paper, output_type, number, part, subject = match.groups()
                link = _PaperLink(output_type, int(number), part, subject, anchor)
                links[_PAPERS[paper]].append(link)
    return {title: sorted(paper_links) for title, paper_links in links.items() if paper_links}

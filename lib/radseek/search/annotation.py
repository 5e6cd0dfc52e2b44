"""Convert a prediction to the table that `annotate` returns."""

import pandas as pd

from radseek.fusion.abstention import UNKNOWN_CODE, truncate_uncertain_code
from radseek.search.index import REASON_OUT_OF_DISTRIBUTION, Prediction, Queries
from radseek.search.output_columns import OutputColumns


def format_confidences(confidences: dict[str, float], max_count: int | None = None) -> str:
    """Format the first `max_count` keywords as "hand (0.93); x-ray (1.00)"."""
    items = list(confidences.items())[:max_count]
    return "; ".join(f"{keyword} ({confidence:.2f})" for keyword, confidence in items)


def get_applied_transforms(queries: Queries) -> list[str]:
    """Return a description of the preprocessing of each query, such as "cropped, inverted"."""
    return list(queries.images.table.get("undone", [""] * len(queries.X)))


def build_annotation_table(
    output_columns: OutputColumns, queries: Queries, prediction: Prediction
) -> pd.DataFrame:
    """Return a row for each query, with its predicted label, code and keywords.

    The table is a valid label table, in which `label_source` marks every label as a guess.
    """
    codes, rows = [code for _, code in output_columns], []
    for proba, reason, column, probability in zip(
        *prediction, *output_columns.select_best(prediction.proba), strict=True
    ):
        label, code = output_columns[column]
        truncated_code = (
            UNKNOWN_CODE
            if reason == REASON_OUT_OF_DISTRIBUTION
            else truncate_uncertain_code(code, codes, proba)
        )
        confidences = output_columns.compute_confidences((label, code), proba)
        rows.append(
            {
                "label": label,
                "probability": probability,
                "irma_code": code,
                "keywords": format_confidences(confidences),
                "unsure": bool(reason),
                "reason": reason,
                "cautious_code": truncated_code if code else "",
            }
        )
    table = pd.DataFrame(rows).assign(undone=get_applied_transforms(queries), label_source="guess")
    table.insert(0, "image", queries.images.table["image"])
    return table


def merge_annotation_tables(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Join the annotation tables of several label columns. A single table is returned as it is.

    `NAME`, `NAME_probability` and `NAME_reason` of each label column replace `label` and
    `probability`. `keywords` covers all of them, and `reason` is the first that is not empty.
    """
    first_table, *other_tables = tables.values()
    if not other_tables:
        return first_table
    columns = {"image": first_table["image"]}
    for name, table in tables.items():
        columns[name] = table["label"]
        columns[f"{name}_probability"] = table["probability"]
        columns[f"{name}_reason"] = table["reason"]
    shared = first_table.drop(columns=["label", "probability"])
    for table in other_tables:
        shared["keywords"] += "; " + table["keywords"]
        shared["reason"] = shared["reason"].where(shared["unsure"], table["reason"])
        shared["unsure"] |= table["unsure"]
    return pd.DataFrame(columns).join(shared.drop(columns=list(columns), errors="ignore"))

"""The audit's labels.csv: the user's own table, with the proposed labels written into it."""

import pandas as pd

from radseek.collection.collection import Collection
from radseek.collection.duplicates import merge_duplicate_groups
from radseek.collection.labels.columns import find_column, normalize_column_names, normalize_header


def build_label_table(collection: Collection, proposals: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a table that loads with the collection's options, and has all the user's columns.

    `proposals` holds the result of `propose_labels` for each label column, in their order.
    """
    table, options = collection.get_metadata().copy(), collection.table_options
    header_by_role = dict(zip(normalize_column_names(table, options), table, strict=True))

    def get_header(name: str) -> str:
        """Return the user's header for one of radseek's columns, or `name` if there is none."""
        return header_by_role.get(normalize_header(name)) or find_column(name, table) or name

    def fill_column(header: str, values: pd.Series, overwrite: pd.Series | bool = False) -> None:
        """Write `values` into the empty cells of a column, and where `overwrite` is true."""
        cells = table.get(header, pd.Series("", table.index)).astype(object)
        table[header] = cells.mask((cells == "") | overwrite, values)

    # A user's image column may hold ids. It is kept, and `image` has the exact names.
    image_header = find_column("image", table) or "image"
    fill_column(get_header("image"), collection.table["image"])
    fill_column(image_header, collection.table["image"], overwrite=True)

    one_hot_columns = dict(options.parse_label_columns(table))
    for number, (name, proposal) in enumerate(proposals.items()):
        is_changed = proposal["probability"].notna()
        prefix = f"{name}_" if len(proposals) > 1 else ""
        label_header, source_header = find_column(name, table) or name, f"{name}_source"
        if number == 0:
            label_header = header_by_role.get("label", label_header)
            source_header = header_by_role.get("labelsource", f"{prefix or 'label_'}source")
        fill_column(label_header, proposal["label"], overwrite=True)
        fill_column(get_header(source_header), proposal["label_source"], overwrite=True)
        fill_column(f"{prefix}probability", proposal["probability"].round(4), is_changed)
        fill_column(f"{prefix}replaces", proposal["replaces"], is_changed)
        if number == 0:
            fill_column(get_header("irma_code"), proposal["irma_code"], is_changed)
        # These cells state the old label too, and would override the new one on loading.
        for member in one_hot_columns.get(name, ()):
            is_member = proposal["label"].map(normalize_header) == normalize_header(member)
            table.loc[is_changed, get_header(member)] = is_member.astype(int).astype(str)
        if "unsure" in table and "keywords" in table:  # a table that `annotate` wrote
            table.loc[is_changed, "keywords"] = ""

    for name in ("split", "tags", "not_tags", "checked", "view"):
        if not find_column(name, proposals):
            fill_column(get_header(name), collection.table[name])
    group_header = "patient_group" if "patient" in header_by_role else "patient"
    table[group_header] = merge_duplicate_groups(collection)
    table.insert(0, image_header, table.pop(image_header))
    return table

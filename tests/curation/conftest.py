from dataclasses import replace

import pytest


@pytest.fixture(scope="session")
def replace_columns():
    """replace_columns(archive, **columns): the archive with these columns of its table replaced."""

    def update(archive, **columns):
        table = archive.collection.table.assign(**columns)
        return archive.updated(replace(archive.collection, table=table))

    return update

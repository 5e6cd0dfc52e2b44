"""Regenerate every table and chart in figures/ from the real collections.

usage: regenerate_results.py [DATA_DIRECTORY]

Each radiograph collection is read from DATA_DIRECTORY/NAME if that exists, and is otherwise opened
by its name, which downloads it. One that cannot be had is named, and the others still run.
Notebook 21's collections are never downloaded: they are DATA_DIRECTORY/blood-cells, medpix and
knees, and their results are kept if they are absent. evaluate_holdout.py writes figures/holdout.
Finished notebooks and experiments are cached, so the same command resumes after a kill.
"""

import sys
from pathlib import Path

from radseek import InputError
from radseek.collection.collection import Collection
from radseek.collection.sources import open_collection
from radseek.reproduce.runner import reproduce
from radseek.study import external_validity
from radseek.study.reference_results import FIGURES, TITLES
from radseek.study.transfer import write_transfer_tables

TRANSFER_COLLECTIONS = ("irma-sample", "unifesp")


def regenerate_results(data_directory: Path | None) -> list[str]:
    """Regenerate what can be, and return a message for everything that could not."""
    collections: dict[str, Collection] = {}
    failures = []
    for name in TITLES:
        is_local = data_directory is not None and (data_directory / name).is_dir()
        source = str(data_directory / name) if data_directory and is_local else name
        try:
            collection = open_collection(source)
            if collection.name != name:
                raise InputError(f"{source} must hold exactly the images of {name}.")
            collections[name] = collection
            reproduce(source, FIGURES / name, {}, [])
        except InputError as error:
            failures.append(f"figures/{name}: {error}")
    if collections.keys() >= set(TRANSFER_COLLECTIONS):
        write_transfer_tables({name: collections[name] for name in TRANSFER_COLLECTIONS}, FIGURES)
    else:
        failures.append(f"arrival_transfer.csv: it needs {' and '.join(TRANSFER_COLLECTIONS)}.")
    return failures + regenerate_other_domains(data_directory)


def regenerate_other_domains(data_directory: Path | None) -> list[str]:
    """Regenerate notebook 21's results whose directories exist, and return any error messages."""
    domains, knees = external_validity.DOMAIN_TITLES, external_validity.KNEES
    output_directory = FIGURES / external_validity.DIRECTORY_NAME
    sources = {
        name: data_directory / name
        for name in (*domains, knees)
        if data_directory and (data_directory / name).is_dir()
    }
    try:
        if sources.keys() >= domains.keys():
            collections = {name: open_collection(sources[name]) for name in domains}
            external_validity.write_domain_results(collections, output_directory)
        else:
            print(f"Kept the stored domain_* results: they need {' and '.join(domains)}.")
        if knees in sources:
            external_validity.write_knee_results(open_collection(sources[knees]), output_directory)
        else:
            print(f"Kept the stored knee_errors results: they need {knees}.")
    except InputError as error:
        return [f"figures/{output_directory.name}: {error}"]
    return []


if __name__ == "__main__":
    messages = regenerate_results(Path(sys.argv[1]).expanduser() if sys.argv[1:] else None)
    sys.exit("\n".join(f"Not regenerated: {message}" for message in messages) or None)

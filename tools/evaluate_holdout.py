"""Score every method and stock DINOv2 on a holdout set, and record the commit that was tested.

DIRECTORY has the images and a labels.csv with the columns image, label, hospital and patient.
The protocol is in lib/radseek/study/holdout.py. Features and models are cached, so the same
command resumes after a kill.
"""

import argparse
import logging
import subprocess
import sys
from pathlib import Path

from radseek import InputError
from radseek.collection.sources import open_collection
from radseek.fusion import dinov2
from radseek.study.holdout import write_holdout_tables
from radseek.study.reference_results import FIGURES
from radseek.support.files import CHECKOUT


def read_tested_commit(checkout: Path) -> str:
    """Return the hash of HEAD, or raise InputError if the library differs from that commit."""

    def run_git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=checkout, text=True).rstrip()

    if changes := run_git("status", "--porcelain", "--", "lib"):
        raise InputError(f"lib/ must equal a commit, but has uncommitted changes:\n{changes}")
    return run_git("rev-parse", "--short=12", "HEAD")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", metavar="DIRECTORY", type=Path)
    parser.add_argument(
        "--out", type=Path, default=FIGURES / "holdout", help="default: figures/holdout"
    )
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("radseek").setLevel(logging.INFO)
    try:
        if not dinov2.is_installed():
            raise InputError('The experiment needs the dinov2 extra: pip install ".[dinov2]"')
        commit = read_tested_commit(CHECKOUT)
        write_holdout_tables(open_collection(arguments.directory), arguments.out, commit)
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

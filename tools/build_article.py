"""Compile docs/article/article.typ, which reads the stored results, to a PDF file.

usage: build_article.py [OUTPUT_FILE]
"""

import sys
from pathlib import Path

import typst

from radseek.support.files import CHECKOUT, write_bytes

SOURCE = CHECKOUT / "docs" / "article" / "article.typ"

# Typst's own fonts are used, so that every computer sets the same pages.
content = typst.compile(str(SOURCE), root=str(CHECKOUT), ignore_system_fonts=True)
write_bytes(content, Path(sys.argv[1]) if sys.argv[1:] else SOURCE.with_suffix(".pdf"))

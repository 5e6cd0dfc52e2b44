"""Convert an executed notebook to self-contained HTML, with most of its code collapsed."""

import html
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import mistune
import nbformat
from latex2mathml.converter import convert
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

_IMAGE_MIME_TYPES = ("image/png", "image/jpeg")


@dataclass
class Chapter:
    """A notebook's HTML, with the anchor of each heading and of each named figure or table."""

    anchor: str
    title: str
    body: str = ""
    headings: dict[str, str] = field(default_factory=dict)
    named_outputs: dict[str, str] = field(default_factory=dict)


def read_chapter(path: Path, link_targets: Collection[str] = ()) -> Chapter:
    """Convert a notebook. Links to `link_targets`, the notebooks on the same page, are kept."""
    chapter = Chapter(path.stem, path.stem.replace("_", " "))
    markdown = _MarkdownRenderer(chapter, link_targets)
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "markdown":
            chapter.body += markdown.render_html(inline_attachments(cell))
        elif cell.cell_type == "code":
            results = "".join(_render_output(output, chapter, markdown) for output in cell.outputs)
            chapter.body += _render_code(cell) + results
    return chapter


def _highlight_python(code: str) -> str:
    return highlight(code, PythonLexer(), HtmlFormatter())


def convert_to_mathml(latex: str, display: str) -> str:
    """Convert LaTeX, adding the space that latex2mathml omits around a tag or a function name."""
    latex = re.sub(r"\\tag\{(.*?)\}", r"\\qquad\\text{(\1)}", latex)
    # An ungrouped opening bar would stretch to the height of the whole equation.
    latex = re.sub(r"\\lVert(.*?)\\rVert", r"{\\left\\|\1\\right\\|}", latex)
    return convert(re.sub(r"\\(log|exp)\b(?![_^])", r"\\,\\\1\\,", latex), display=display)


def separate_equations(markdown: str) -> str:
    """Put each `$$...$$` in its own paragraph, which only Jupyter does not require."""
    return re.sub(r"\$\$\s*(.+?)\s*\$\$", r"\n\n$$\n\1\n$$\n\n", markdown, flags=re.DOTALL)


class _MarkdownRenderer(mistune.HTMLRenderer):
    """Renders Jupyter's Markdown, and adds its headings to `chapter`. mistune names the hooks."""

    def __init__(self, chapter: Chapter, link_targets: Collection[str]) -> None:
        super().__init__(escape=False)
        self.chapter, self.link_targets = chapter, link_targets
        self.parse = mistune.create_markdown(renderer=self, plugins=["table", "math"])

    def render_html(self, text: str) -> str:
        return str(self.parse(separate_equations(text)))

    def heading(self, text: str, level: int, **attrs: object) -> str:
        plain = re.sub(r"<.*?>", "", text)
        anchor = _make_anchor(self.chapter.anchor, html.unescape(plain))
        if level == 1:
            self.chapter.title = html.unescape(plain)
        elif level == 2:
            self.chapter.headings[anchor] = html.unescape(plain)
        return f'<h{level} id="{anchor}">{text}</h{level}>'

    def block_code(self, code: str, info: str | None = None) -> str:
        return _highlight_python(code) if info == "python" else super().block_code(code, info)

    def inline_math(self, text: str) -> str:
        return convert_to_mathml(text, "inline")

    def block_math(self, text: str) -> str:
        return f'<div class="equation">{convert_to_mathml(text, "block")}</div>'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        file, _, heading = url.partition("#")
        notebook = file.removesuffix(".ipynb") or self.chapter.anchor
        if notebook in self.link_targets:
            anchor = _make_anchor(notebook, unquote(heading)) if heading else notebook
            return super().link(text, f"#{anchor}", title)
        return super().link(text, url, title) if "://" in url else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return super().image(text, url, title) if url.startswith("data:") else text


def _make_anchor(notebook: str, heading: str) -> str:
    return "-".join([notebook, *re.findall(r"\w+", heading.lower())])


def inline_attachments(cell: nbformat.NotebookNode) -> str:
    """Return a Markdown cell's source, with its attachments as data URLs."""
    text = cell.source
    for name, bundle in cell.get("attachments", {}).items():
        mime_type, content = next(iter(bundle.items()))
        text = text.replace(
            f"attachment:{name}", f"data:{mime_type};base64,{''.join(content.split())}"
        )
    return text


def _is_plain_text(output: nbformat.NotebookNode) -> bool:
    return set(output.get("data", ())) <= {"text/plain"}


def is_code_collapsed(cell: nbformat.NotebookNode) -> bool:
    """Return whether a code cell is setup code, or has only figures, tables or prose as outputs.

    The tags "show-input" and "hide-input" override that rule.
    """
    tags = cell.metadata.get("tags", ())
    if "show-input" in tags or "hide-input" in tags:
        return "hide-input" in tags
    is_setup = "parameters" in tags or "Study(" in cell.source
    return bool(cell.outputs or is_setup) and not any(map(_is_plain_text, cell.outputs))


def _render_code(cell: nbformat.NotebookNode) -> str:
    if "injected-parameters" in cell.metadata.get("tags", ()):
        return ""
    code = _highlight_python(cell.source)
    if is_code_collapsed(cell):
        return f'<details class="code"><summary>Code</summary>{code}</details>'
    return code


def _render_output(
    output: nbformat.NotebookNode, chapter: Chapter, markdown: _MarkdownRenderer
) -> str:
    """Render one output. A named output gets an anchor, which is added to `chapter`."""
    bundle = output.get("data", {"text/plain": output.get("text", "")})
    metadata = output.get("metadata", {}).get("radseek", {})
    text, name = bundle.get("text/plain", ""), metadata.get("name")
    if mime_type := next(
        (mime_type for mime_type in _IMAGE_MIME_TYPES if mime_type in bundle), None
    ):
        name = name or text.partition(":")[0]
        alt = html.escape(name.replace("_", " "))
        content = f'<img alt="{alt}" src="data:{mime_type};base64,{bundle[mime_type]}">'
        if "slider" in metadata:
            content += '<p class="note">In JupyterLab, a slider moves this figure.</p>'
    elif "text/markdown" in bundle:
        content = markdown.render_html(bundle["text/markdown"])
    elif "text/html" in bundle:
        # The style sheet that pandas sends with a table would apply to the whole page.
        content = re.sub(r"<style scoped>.*?</style>", "", bundle["text/html"], flags=re.DOTALL)
    else:
        content = f'<pre class="printed">{html.escape(text)}</pre>'
    if not name or name in chapter.named_outputs:
        return f'<div class="output">{content}</div>'
    chapter.named_outputs[name] = anchor = _make_anchor(chapter.anchor, name)
    return f'<div class="output" id="{anchor}">{content}</div>'

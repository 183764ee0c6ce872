"""`clrepro export`: one profile's notebooks as a single web page, and its numbers as macros."""

import base64
import re
from html import escape
from pathlib import Path
from typing import Any

import nbformat
from latex2mathml.converter import convert
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from clrepro.errors import UserError, choose
from clrepro.files import write_bytes
from clrepro.paths import project_root
from clrepro.report.frames import experiments, results
from clrepro.report.tables import macros
from clrepro.settings.strict import read_yaml

HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>clrepro</title>
<meta name="viewport" content="width=device-width"><style>
body {font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: auto; padding: 1rem}
section {border-top: 1px solid #ccc; margin-top: 3rem} img {max-width: 100%}
table {display: block; overflow-x: auto; border-collapse: collapse; font-size: 14px; border: 0}
th, td {padding: .2rem .6rem; border: 0; border-bottom: 1px solid #ddd; text-align: left}
math[display] {margin: .5rem 0} pre {overflow-x: auto}
</style>"""


class Renderer(IPythonRenderer):
    """Needs no network and no other file: equations are MathML, and links stay on the page."""

    def __init__(self, page: Path, included: list[str]) -> None:
        super().__init__()
        self.page, self.included = page, included

    def inline_math(self, body: str) -> str:
        return convert(body)

    def block_math(self, body: str) -> str:
        return convert(body, display="block")

    def heading(self, text: str, level: int, **_: Any) -> str:
        anchor = re.sub(r"<.*?>|&.*?;|[^\w -]", "", text).lower().replace(" ", "-")
        return f'<h{level} id="{self.page.stem}-{anchor}">{text}</h{level}>'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if url.startswith(("http:", "https:")):
            return super().link(text, url, title)
        file, _, anchor = url.partition("#")
        if (name := Path(file).name or self.page.name) not in self.included:
            return text
        return f'<a href="#{escape("-".join(filter(None, [Path(name).stem, anchor])))}">{text}</a>'

    def image(self, text: str, url: str, title: str | None = None) -> str:
        file = self.page.parent / url
        return (
            _image(base64.b64encode(file.read_bytes()).decode(), text) if file.is_file() else text
        )


def export(profile: str | None) -> list[Path]:
    root = project_root()
    profile = profile or read_yaml(root / "params.yaml").get("profile", "demo")
    profile = choose("profile", profile, ["demo", "paper", "published"])
    build = root / "build" / profile
    folder = root / "notebooks" if profile == "published" else build / "notebooks"
    if not folder.is_dir():
        raise UserError(f"{build} has no executed notebook. Run `make repro PROFILE={profile}`.")
    # The papers' own figures and tables come first.
    names = sorted(experiments(profile), key=lambda name: not re.search(r"_(fig|table)\d", name))
    pages = [f for name in names if (f := folder / f"{name}.ipynb").exists()]
    pages += [f for name in ("hm", "nccl") if (f := root / "docs" / f"{name}.md").exists()]
    sections = {page.stem: _section(page, [p.name for p in pages]) for page in pages}
    titles = {
        stem: re.findall(r"<h1.*?>(.*?)</h1>", html) or [stem] for stem, html in sections.items()
    }
    contents = "".join(f'<li><a href="#{stem}">{title[0]}</a>' for stem, title in titles.items())
    body = "".join(f'<section id="{stem}">{html}</section>' for stem, html in sections.items())
    files = {
        build
        / "report.html": f"{HEAD}<h1>clrepro: {profile} results</h1><ol>{contents}</ol>{body}",
        build / "macros.tex": macros(results(profile, "cells"), results(profile)),
    }
    for file, text in files.items():
        write_bytes(file, text.encode())
    return list(files)


def _section(page: Path, included: list[str]) -> str:
    """Text, figures and tables, without the code."""
    render = MarkdownWithMath(renderer=Renderer(page, included)).render
    if page.suffix == ".md":
        return render(page.read_text())
    parts = []
    for cell in nbformat.read(page, 4).cells:
        if cell.cell_type == "markdown" and "by-hand" not in cell.metadata.get("tags", []):
            parts.append(render(cell.source))
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "image/png" in data:
                parts.append(_image(data["image/png"], "The figure that the caption describes"))
            parts += [render(data.get("text/markdown", "")), data.get("text/html", "")]
    return "".join(parts)


def _image(png: str, text: str) -> str:
    return f'<img alt="{escape(text)}" src="data:image/png;base64,{png}">'

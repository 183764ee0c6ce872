"""`clrepro export`: one profile's executed notebooks as a web page, and its numbers as macros."""

from html import escape
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter

from clrepro.errors import UserError, choose
from clrepro.files import write_bytes
from clrepro.paths import project_root, results_root
from clrepro.report.macros import macros
from clrepro.report.results import Results
from clrepro.settings.params import read_params


def export(profile: str | None) -> list[Path]:
    params = read_params(project_root() / "params.yaml")
    profile = choose("profile", profile or params.profile, ["demo", "paper", "published"])
    build = project_root() / "build" / profile
    names = [
        name for name in params.experiments if (build / "notebooks" / f"{name}.ipynb").exists()
    ]
    if not names:
        remedy = "make figures" if profile == "published" else f"make repro PROFILE={profile}"
        raise UserError(f"{build} has no executed notebook. Run `{remedy}` first.")
    root = results_root() if profile == "published" else build
    files = {
        build / "report.html": _page(profile, [build / "notebooks" / f"{n}.ipynb" for n in names]),
        build / "macros.tex": macros([Results.load(root, name) for name in names]),
    }
    for file, text in files.items():
        write_bytes(file, text.encode())
    return list(files)


def _page(profile: str, notebooks: list[Path]) -> str:
    """Text, figures and tables without the code, under a list of contents."""
    contents, cells = [f"# clrepro: {profile} results\n"], []
    for path in notebooks:
        own = nbformat.read(path, 4).cells
        title = own[0].source.partition("\n")[0].lstrip("# ")
        contents.append(f"1. [{title}](#{path.stem})")
        cells += [nbformat.v4.new_markdown_cell(f'<hr id="{escape(path.stem)}">'), *own]
    cells = [cell for cell in cells if "by-hand" not in cell.metadata.get("tags", [])]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
        for path in notebooks:
            cell.source = cell.source.replace(f"]({path.name})", f"](#{path.stem})")
        cell.source = cell.source.replace("](../docs/", "](../../docs/")
    whole = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell("\n".join(contents)), *cells]
    )
    exporter = HTMLExporter(
        exclude_input=True, exclude_input_prompt=True, exclude_output_prompt=True
    )
    exporter.log.setLevel("ERROR")  # it warns of missing alt text, which its template cannot hold
    return exporter.from_notebook_node(whole, {"metadata": {"name": "clrepro"}})[0]

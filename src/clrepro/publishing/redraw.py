"""`clrepro figures`: everything that is drawn or written from results/."""

import joblib

from clrepro.files import replacing_folder, write_bytes
from clrepro.paths import project_root
from clrepro.publishing.documents import documents, published_results
from clrepro.report.macros import macros
from clrepro.report.notebooks import execute


def redraw() -> None:
    """figures/ changes only if every notebook succeeds."""
    root = project_root()
    everything = published_results(root)
    texts = documents(root, everything)
    with replacing_folder(root / "figures") as figures:
        executed = root / "build" / "published" / "notebooks"
        joblib.Parallel(n_jobs=-1, prefer="threads")(
            joblib.delayed(execute)(
                root / "notebooks" / f"{results.experiment}.ipynb",
                executed / f"{results.experiment}.ipynb",
                profile="published",
                output=str(figures),
            )
            for results in everything
        )
        for file in figures.glob("*_summary.csv"):  # results/summary.csv has all of them
            file.unlink()
        write_bytes(figures / "macros.tex", macros(everything).encode())
    for path, text in texts.items():
        write_bytes(path, text.encode())

"""One look for every figure, and one colour and marker for each method."""

import zlib
from typing import Any

import matplotlib

WIDTHS = {"single": 3.4, "double": 7.0}  # inches

# Okabe and Ito's and Paul Tol's colour-blind-safe colours. Markers tell methods apart in grey.
LOOKS = {
    "hm": ("#D55E00", "o"),
    "nccl": ("#D55E00", "o"),
    "single": ("#777777", "v"),
    "independent": ("#000000", "P"),
    "multitask": ("#332288", "*"),
    "offline": ("#332288", "*"),
    "ewc": ("#56B4E9", "s"),
    "oewc": ("#0072B2", "D"),
    "imm": ("#009E73", "^"),
    "gem": ("#117733", "^"),
    "agem": ("#999933", "v"),
    "mer": ("#CC79A7", "<"),
    "mir": ("#E69F00", "s"),
    "ctn": ("#0077BB", "D"),
    "ccll": ("#AA4499", "h"),
    "er": ("#999999", "X"),
    "er-distill": ("#44AA99", "p"),
    "derpp": ("#882255", ">"),
}
OTHER_LOOKS = [("#EE3377", "d"), ("#663300", "H"), ("#AA3377", "8"), ("#225555", "1")]  # plugins
GREY = "#555555"


def look(label: str) -> dict[str, Any]:
    """Keywords for `plot`. A variant has its method's colour, hollow and dashed."""
    method, _, variant = label.partition("/")
    fallback = OTHER_LOOKS[zlib.crc32(method.encode()) % len(OTHER_LOOKS)]
    colour, marker = LOOKS.get(method, fallback)
    face, line = ("white", "--") if variant else (colour, "-")
    return {"color": colour, "marker": marker, "markerfacecolor": face, "linestyle": line}


def use(font_size: float) -> None:
    settings: dict[Any, Any] = {
        "font.size": font_size,
        "axes.titlesize": font_size,
        "xtick.labelsize": font_size - 1,
        "ytick.labelsize": font_size - 1,
        "legend.fontsize": font_size - 1,
        "legend.frameon": False,
        "legend.handlelength": 2.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.6,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#E8E8E8",
        "grid.linewidth": 0.5,
        "lines.linewidth": 1.1,
        "lines.markersize": 4,
        "lines.markeredgewidth": 0.8,
        "savefig.dpi": 200,
        "pdf.fonttype": 42,  # publishers reject the default, Type 3
        "ps.fonttype": 42,
        "svg.hashsalt": "clrepro",  # the same bytes on every run
    }
    matplotlib.rcParams.update(settings)

"""One look for every figure, and one colour and marker for each method."""

from collections import Counter
from collections.abc import Iterable
from itertools import cycle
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
    "kfac": ("#AA3377", "h"),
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
# For plugins, in turn. The counts share no factor, so that no pair repeats for a long while.
OTHER_COLOURS = ["#EE3377", "#663300", "#33BBEE", "#225555", "#CCBB44", "#6611AA", "#BB5566"]
OTHER_MARKERS = ["d", "H", "8", (4, 1, 0), (6, 1, 0), (3, 1, 0)]
DASHES = ["", (4, 1.5), (1, 1), (3, 1, 1, 1), (6, 1, 1, 1, 1, 1)]


def looks(labels: Iterable[str]) -> dict[str, tuple[str, Any, Any]]:
    """Colour, marker and dashes. A variant has its method's colour and marker, and is dashed."""
    found, known = {}, dict[str, tuple[str, Any]](LOOKS)
    others = zip(cycle(OTHER_COLOURS), cycle(OTHER_MARKERS))
    variants = Counter[str]()
    for label in dict.fromkeys(labels):
        method, _, variant = label.partition("/")
        if method not in known:
            known[method] = next(others)
        variants[method] += bool(variant)
        found[label] = (*known[method], DASHES[1 + (variants[method] - 1) % 4 if variant else 0])
    return found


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
        "axes.labelsize": font_size,
        "savefig.dpi": 200,
        "pdf.fonttype": 42,  # publishers reject the default, Type 3
        "ps.fonttype": 42,
        "svg.hashsalt": "clrepro",  # the same bytes on every run
    }
    matplotlib.rcParams.update(settings)

"""One method a file.

These files import no torch until a method is built, so that their settings can be checked at once.
"""

from importlib import import_module

from clrepro.errors import choose
from clrepro.methods.base import Method

_CLASSES = {
    "single": "single.Single",
    "independent": "independent.Independent",
    "multitask": "joint.MultiTask",
    "ewc": "ewc.EWC",
    "oewc": "oewc.OnlineEWC",
    "imm": "imm.IMM",
    "hm": "hm.HM",
    "hm-meta": "hm.MetaTraining",
    "gem": "gem.GEM",
    "agem": "agem.AGEM",
    "mer": "mer.MER",
    "mir": "mir.MIR",
    "ctn": "ctn.CTN",
    "ccll": "ccll.CCLL",
    "nccl": "nccl.NCCL",
    "offline": "joint.Offline",
    "er": "er.ER",
    "er-distill": "er_distill.ERDistill",
    "derpp": "derpp.DERPP",
}
NAMES = tuple(_CLASSES)


def method_class(name: str) -> type[Method]:
    module, _, attribute = _CLASSES[choose("method", name, NAMES)].partition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)

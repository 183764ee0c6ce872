"""One method a file.

These files import no torch until a method is built, so that their settings can be checked at once.
"""

from importlib import import_module

from clrepro import plugins
from clrepro.errors import UserError, choose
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


def method_names() -> list[str]:
    """Ours, then the user's."""
    own = plugins.found("methods")
    for name in own.keys() & _CLASSES:
        raise UserError(f"{own[name]} has the name of a built-in method. Rename it.")
    return [*NAMES, *own]


def method_class(name: str) -> type[Method]:
    name = name if name in _CLASSES else choose("method", name, method_names())
    if name in _CLASSES:
        module, _, attribute = _CLASSES[name].partition(".")
        return getattr(import_module(f"{__name__}.{module}"), attribute)
    file = plugins.found("methods")[name]
    loaded = plugins.load(file)
    defined = [
        value
        for value in vars(loaded).values()
        if isinstance(value, type)
        and issubclass(value, Method)
        and value.__module__ == loaded.__name__
    ]
    if len(defined) != 1:
        raise UserError(f"{file} has {len(defined)} subclasses of clrepro.Method. Give it one.")
    return defined[0]

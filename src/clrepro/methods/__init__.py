"""One method a file, and the way from a name to its class."""

from clrepro import plugins
from clrepro.errors import UserError, choose
from clrepro.fingerprint import note_imports
from clrepro.methods.agem import AGEM
from clrepro.methods.base import Method
from clrepro.methods.ccll import CCLL
from clrepro.methods.ctn import CTN
from clrepro.methods.derpp import DERPP
from clrepro.methods.er import ER
from clrepro.methods.er_distill import ERDistill
from clrepro.methods.ewc import EWC
from clrepro.methods.gem import GEM
from clrepro.methods.hm import HM, MetaTraining
from clrepro.methods.imm import IMM
from clrepro.methods.independent import Independent
from clrepro.methods.mer import MER
from clrepro.methods.mir import MIR
from clrepro.methods.nccl import NCCL
from clrepro.methods.oewc import OnlineEWC
from clrepro.methods.plain import MultiTask, Offline, Single

BUILT_IN: dict[str, type[Method]] = {
    **{"single": Single, "independent": Independent, "multitask": MultiTask, "ewc": EWC},
    **{"oewc": OnlineEWC, "imm": IMM, "hm": HM, "hm-meta": MetaTraining, "gem": GEM},
    **{"agem": AGEM, "mer": MER, "mir": MIR, "ctn": CTN, "ccll": CCLL, "nccl": NCCL},
    **{"offline": Offline, "er": ER, "er-distill": ERDistill, "derpp": DERPP},
}

note_imports()


def method_name(given: str) -> str:
    own = plugins.found("methods")
    for name in own.keys() & BUILT_IN:
        raise UserError(f"{own[name]} has the name of a built-in method. Rename it.")
    return choose("method", given, [*BUILT_IN, *own])


def method_class(name: str) -> type[Method]:
    if name in BUILT_IN or (name := method_name(name)) in BUILT_IN:
        return BUILT_IN[name]
    if len(defined := _defined_by(name)) != 1:
        file = plugins.found("methods")[name]
        raise UserError(f"{file} has {len(defined)} subclasses of clrepro.Method. Give it one.")
    return defined[0]


def every_method() -> dict[str, type[Method]]:
    """Ours, then the user's. A file beside those that defines no method is a helper."""
    return BUILT_IN | {n: method_class(n) for n in plugins.found("methods") if _defined_by(n)}


def _defined_by(plugin: str) -> list[type[Method]]:
    module = plugins.load(plugins.found("methods")[plugin])[1]
    classes = (value for value in vars(module).values() if isinstance(value, type))
    return [c for c in classes if issubclass(c, Method) and c.__module__ == module.__name__]

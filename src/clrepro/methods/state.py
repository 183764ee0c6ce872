"""A method's whole state as tensors and plain values, which load without running any code.

Anything else becomes a tuple that starts with a tag. It comes back with the help of a method that
has just been set up, whose objects are filled in place, so that optimisers keep their parameters.
"""

import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial, reduce
from inspect import isclass, ismodule, isroutine
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clrepro import plugins
from clrepro.data.samples import Batch
from clrepro.errors import UserError
from clrepro.methods.base import Method
from clrepro.models.learner import Learner

TAG = "clrepro:"
LOOPS_OWN = ("settings", "context", "model", "weight_average", "task", "rng", "traces")
PLAIN = (type(None), bool, int, float, complex, str, torch.device, torch.dtype, torch.Size)
BUILT_IN = {k.__name__: k for k in (list, set, frozenset, dict, OrderedDict, Counter, int, float)}


def state_of(method: Method) -> dict[str, Any]:
    model, average, packer = method.model, method.weight_average, _Packer(method)
    state: dict[str, Any] = {
        "task": method.task,
        "passes": dict(model.passes),
        "model": model.state(),
    }
    state |= {"optimizer": model.optimizer and model.optimizer.state_dict()}
    state |= {"average": (average.weights, average.batches), "method": {}}
    for name, value in _own(method).items():
        if not name.startswith("_"):
            with _blaming(method, name):
                state["method"][name] = packer.pack(value)
    with _blaming(method, "traces"):
        return state | {"traces": packer.pack(method.traces)}


def restore(method: Method, state: dict[str, Any]) -> Method:
    """`method` must be newly built."""
    model, average, unpacker = method.model, method.weight_average, _Unpacker(method)
    method.task, method.traces = state["task"], unpacker.unpack(state["traces"], None)
    model.restore(state["model"])
    model.passes.update(state["passes"])
    if model.optimizer:
        model.optimizer.load_state_dict(state["optimizer"])
    average.weights, average.batches = state.get("average", (None, 0))
    for name, value in state["method"].items():
        with _blaming(method, name):
            setattr(method, name, unpacker.unpack(value, getattr(method, name, None)))
    return method


def stored(method: Method, private: bool) -> tuple[int, int]:
    """The values and bytes kept beside the model; with `private`, under names with "_" too."""
    packer, optimizer = _Packer(method), method.model.optimizer
    kept = [value for name, value in _own(method).items() if private or not name.startswith("_")]
    for value in [
        *kept,
        method.weight_average.weights,
        optimizer and list(optimizer.state.values()),
    ]:
        with suppress(TypeError, RecursionError):  # only a private value can be of another kind
            packer.pack(value)
    return packer.values, packer.bytes


def _own(method: Method) -> dict[str, Any]:
    return {name: value for name, value in vars(method).items() if name not in LOOPS_OWN}


def _parts(method: Method) -> list[Any]:
    """What an attribute may point to, and must point to again."""
    model = method.model
    shared = [method, method.settings, method.context, model, model.flat, *model.state().values()]
    return [*shared, *model.network.modules(), *model.network.parameters()]


def _is_users(module: str) -> bool:
    return Path(getattr(sys.modules.get(module), "__file__", None) or "") in plugins.own_files()


@contextmanager
def _blaming(method: Method, name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, KeyError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{method.title}'s self.{name} cannot come back from a checkpoint: {error}. Keep "
            f"tensors, arrays or plain values there, or call it _{name} and rebuild it each task."
        ) from None


class _Packer:
    def __init__(self, method: Method) -> None:
        self.model, self.values, self.bytes = method.model, 0, 0
        parts = _parts(method)
        self.done = {id(part): (part, (TAG + "part", i)) for i, part in enumerate(parts)}

    def pack(self, value: Any) -> Any:
        if type(value) in PLAIN:
            return value
        if id(value) not in self.done:  # one object under two names stays one
            self.done[id(value)] = value, self._packed(value)
        return self.done[id(value)][1]

    def _packed(self, value: Any) -> Any:
        kind, pack = type(value), self.pack
        if isinstance(value, Tensor):
            if value.untyped_storage().data_ptr() == self.model.theta.untyped_storage().data_ptr():
                return TAG + "view", value.shape, value.stride(), value.storage_offset()
            self.values, self.bytes = self.values + value.numel(), self.bytes + value.nbytes
            return value if value.is_leaf else value.detach()
        if isinstance(value, np.generic):
            return TAG + "scalar", value.dtype.str, value.item()
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.values, self.bytes = self.values + value.size, self.bytes + value.nbytes
            raw = torch.from_numpy(np.frombuffer(value.tobytes(), np.uint8).copy())
            return TAG + "array", value.dtype.str, value.shape, raw
        if kind in (list, tuple):
            return kind(map(pack, value))
        if kind is dict:
            return {pack(key): pack(item) for key, item in value.items()}
        if kind in (set, frozenset, OrderedDict, Counter):
            return (
                TAG + "built-in",
                kind.__name__,
                pack((dict if isinstance(value, dict) else list)(value)),
            )
        if kind is defaultdict:
            return TAG + "defaultdict", pack(value.default_factory), pack(dict(value))
        if kind is deque:
            return TAG + "deque", pack(list(value)), value.maxlen
        if isinstance(value, Path | range):
            spelling = (
                [str(value)] if isinstance(value, Path) else [value.start, value.stop, value.step]
            )
            return TAG + ("range" if kind is range else "path"), *spelling
        if isinstance(value, Batch):
            return TAG + "batch", pack([value.x, value.y, value.task, value.weight, value.stored])
        if isinstance(value, Learner):
            return TAG + "learner", pack(value.snapshot())
        if kind is np.random.Generator:
            return TAG + "generator", "numpy", value.bit_generator.state
        if kind in (random.Random, torch.Generator, np.random.RandomState):
            state = value.getstate() if kind is random.Random else value.get_state()
            return TAG + "generator", kind.__name__, pack(state)
        if isroutine(value) or isclass(value) or ismodule(value) or kind is partial:
            return TAG + "code", getattr(value, "__name__", "")
        if hasattr(value, "state_dict"):
            return pack(dict(value.state_dict())) | {TAG: (kind.__name__, self._beside(value))}
        if _is_users(kind.__module__):
            content = list(value) if isinstance(value, tuple) else dict(vars(value))
            return TAG + "instance", kind.__module__, kind.__qualname__, pack(content)
        if kind.__module__.startswith(("torchvision.transforms", "logging")):
            return TAG + "code", ""  # these keep no state
        raise TypeError(f"it holds a {kind.__module__}.{kind.__name__}")

    def _beside(self, value: Any) -> Any:
        """What a `state_dict` leaves out."""
        if isinstance(value, nn.Module):
            modes = [layer.training for layer in value.modules()]
            return modes, [parameter.requires_grad for parameter in value.parameters()]
        if isinstance(value, torch.optim.Optimizer):
            known = {key: tag for key, (_, tag) in self.done.items() if isinstance(tag, tuple)}
            return [[known.get(id(p)) for p in group["params"]] for group in value.param_groups]
        return None


class _Unpacker:
    def __init__(self, method: Method) -> None:
        self.method, self.parts = method, _parts(method)
        self.done: dict[int, tuple[Any, Any]] = {}

    def unpack(self, value: Any, fresh: Any) -> Any:
        """`fresh` is what `setup` has put in this place, if anything."""
        if type(value) in PLAIN:
            return value
        if id(value) not in self.done:
            self.done[id(value)] = value, self._unpacked(value, fresh)
        return self.done[id(value)][1]

    def _unpacked(self, value: Any, fresh: Any) -> Any:
        if isinstance(value, Tensor):
            if isinstance(fresh, Tensor) and fresh.requires_grad and fresh.shape == value.shape:
                fresh.data.copy_(value)
                return fresh
            return value
        if isinstance(value, dict) and (TAG in value or hasattr(fresh, "load_state_dict")):
            return self._stateful(value, fresh)
        if isinstance(value, dict):
            old = fresh if isinstance(fresh, dict) else {}
            return {self.unpack(k, None): self.unpack(v, old.get(k)) for k, v in value.items()}
        if value and isinstance(value[0], str) and value[0].startswith(TAG):
            return self._tagged(value[0].removeprefix(TAG), value[1:], fresh)
        olds = dict(enumerate(fresh)) if isinstance(fresh, list | tuple) else {}
        return type(value)(self.unpack(item, olds.get(i)) for i, item in enumerate(value))

    def _tagged(self, tag: str, content: Any, fresh: Any) -> Any:
        last = content[-1]
        match tag:
            case "part":
                return self.parts[last]
            case "view":
                return self.method.model.theta.as_strided(*content)
            case "scalar":
                return np.dtype(content[0]).type(last)
            case "array":
                return (
                    np.frombuffer(last.cpu().numpy().tobytes(), content[0])
                    .reshape(content[1])
                    .copy()
                )
            case "built-in":
                return BUILT_IN[content[0]](self.unpack(last, fresh))
            case "defaultdict":
                factory = self.unpack(content[0], getattr(fresh, "default_factory", None))
                return defaultdict(factory, self.unpack(last, fresh))
            case "deque":
                return deque(self.unpack(content[0], None), last)
            case "path" | "range":
                return Path(last) if tag == "path" else range(*content)
            case "batch":
                return Batch(*self.unpack(last, None))
            case "learner":
                learner = self.method.build_model()
                learner.restore(self.unpack(last, None))
                return learner
            case "generator":
                return _generator(content[0], self.unpack(last, None))
            case "code" if fresh is not None and getattr(fresh, "__name__", "") == last:
                return fresh
            case "code" if last in BUILT_IN:
                return BUILT_IN[last]
            case "instance" if _is_users(content[0]):
                return self._instance(content[0], content[1], last, fresh)
        raise TypeError("it holds a function or an object that setup() does not make")

    def _instance(self, module: str, name: str, content: Any, fresh: Any) -> Any:
        kind: Any = reduce(getattr, name.split("."), sys.modules[module])
        if not (isclass(kind) and kind.__module__ == module):
            raise TypeError(f"{name} is no class of yours")
        if issubclass(kind, tuple):
            return tuple.__new__(kind, self.unpack(content, fresh))
        instance = fresh if type(fresh) is kind else object.__new__(kind)
        vars(instance).update(self.unpack(content, vars(instance)))
        return instance

    def _stateful(self, value: dict[str, Any], fresh: Any) -> Any:
        kind, beside = value.get(TAG, (type(fresh).__name__, None))
        network = self.method.model.network
        if type(fresh).__name__ != kind:
            if kind == type(network).__name__:  # such as a teacher, copied at a task's end
                fresh = deepcopy(network)
            elif kind in torch.optim.__all__ and all(p for group in beside for p in group):
                groups = [{"params": self.unpack(group, None)} for group in beside]
                fresh = getattr(torch.optim, kind)(groups, lr=1)
            else:
                raise TypeError(f"it holds a {kind} that setup() does not make")
        fresh.load_state_dict(self.unpack({k: v for k, v in value.items() if k != TAG}, None))
        if isinstance(fresh, nn.Module) and beside:
            for layer, training in zip(fresh.modules(), beside[0], strict=True):
                layer.training = training
            for parameter, trained in zip(fresh.parameters(), beside[1], strict=True):
                parameter.requires_grad_(trained)
        return fresh


def _generator(kind: str, state: Any) -> Any:
    if kind == "numpy":
        rng = np.random.default_rng()
        rng.bit_generator.state = state
        return rng
    if kind == "Generator":
        return torch.Generator().set_state(state.cpu())
    made: Any = random.Random() if kind == "Random" else np.random.RandomState()
    (made.setstate if kind == "Random" else made.set_state)(state)
    return made

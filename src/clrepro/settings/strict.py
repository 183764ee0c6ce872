"""From typed text to checked values, with errors that name the cause and the nearest choice."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo
from pydantic import field_validator as on_field
from pydantic import model_validator as on_model
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import Node, ScalarNode

from clrepro.errors import UserError, choose

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # once aliases are written out
BLANKS = {"\t": "tab", "\xa0": "no-break space"}  # they look like spaces, but not to YAML
UNION_MEMBERS = ("constrained-", "dict[", "literal[")
DECIMAL_COMMA = "Write a decimal point, as in 0.01: a comma separates values."


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes. Shorten it.")
        return deepcopy(_parsed_once(path.read_text(encoding="utf-8-sig"), path.name))
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Run this in the project's folder.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None


def parse_yaml(text: str, where: str) -> Any:
    """YAML 1.2, as DVC reads it: 1e-3 is a number, and a duplicate key is an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.constructor.yaml_constructors = yaml.constructor.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": lambda _, node: node.value  # nothing here is a date
    }
    try:
        if (root := yaml.compose(text)) is None:
            return None
        if _size(root, {}) > MAX_VALUES:
            raise ValueError(f"its aliases make over {MAX_VALUES:,} values. Nest fewer of them")
        return yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        line = error.problem_mark.line
        nearby = "".join(text.splitlines()[max(0, line - 2) : line + 1])
        hints = [f". Type a space for the {name}" for c, name in BLANKS.items() if c in nearby]
        raise UserError(f"{where}, line {line + 1}: {error.problem}{''.join(hints)}") from None
    except RecursionError:
        raise UserError(f"{where} is nested too deeply, or within itself. Flatten it.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise UserError(f"{where}: {error}") from None


_parsed_once = lru_cache(parse_yaml)


def _size(node: Node | tuple[Node, Node], known: dict[int, int]) -> int:
    if id(node) not in known:
        if isinstance(node, ScalarNode):
            return 1
        inside = node if isinstance(node, tuple) else node.value
        known[id(node)] = 1 + sum(_size(child, known) for child in inside)
    return known[id(node)]


def spelt(kind: str, given: Mapping[Any, Any], choices: Iterable[str]) -> dict[str, Any]:
    """The mapping with each key as the choice that it spells."""
    found, exact = {}, dict.fromkeys(choices)
    for key, value in given.items():
        if value is None and re.fullmatch(r"\d[\d.e-]*", str(key)):  # {lr: 0,01} has the key 01
            raise UserError(f"a number is cut in two after a comma. {DECIMAL_COMMA}")
        if (name := key if key in exact else choose(kind, key, exact)) in found:
            raise UserError(f"{name} is given twice, once as '{key}'. Keep one.")
        found[name] = value
    return found


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_default=True)

    @on_model(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        return spelt("key", given, cls.model_fields) if isinstance(given, Mapping) else given

    @on_field("*", mode="before")
    @classmethod
    def _known_value(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if get_origin(kind) is Literal and isinstance(get_args(kind)[0], str):
            return choose("value", value, get_args(kind))
        if isinstance(value, bool) and {int, float} & {kind, *get_args(kind)}:
            raise UserError(f"expected a number, got {str(value).lower()}")
        return value


def validate[Model: BaseModel](model: type[Model], given: Any, where: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        # pydantic puts the members of a union in the path, as "constrained-int" or "dict[...]".
        path = ".".join(p for p in map(str, error["loc"]) if not p.startswith(UNION_MEMBERS))
        shown = f"{error['input']!r:.100}"
        if error["type"] == "value_error":
            cause = str(error["ctx"]["error"])
        elif error["type"] == "missing":
            cause = "is missing"
        elif re.fullmatch(r"'-?\d+,\d+(e-?\d+)?'", shown) or error["loc"][-1:] == ("[key]",):
            cause = f"cannot read {shown}. {DECIMAL_COMMA}"
        else:
            cause = f"{error['msg'].removeprefix('Input ')}, got {shown}"
        raise UserError(": ".join(filter(None, [where, path, cause]))) from None

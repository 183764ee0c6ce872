"""YAML 1.2, as DVC reads it: 1e-3 is a number, and a duplicate key is an error."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from clrepro.errors import UserError

BLANKS = {"\t": "tab", "\xa0": "no-break space"}  # they look like spaces, but not to YAML


def read_yaml(path: Path) -> Any:
    try:
        return parse_yaml(path.read_text(encoding="utf-8-sig"), path.name)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Run this in the project's folder.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None


def parse_yaml(text: str, where: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line
        nearby = "".join(text.splitlines()[max(0, line - 2) : line + 1])
        hints = [f". Type a space for the {name}" for c, name in BLANKS.items() if c in nearby]
        raise UserError(f"{where}, line {line + 1}: {error.problem}{''.join(hints)}") from None
    except YAMLError as error:
        raise UserError(f"{where}: {error}") from None

"""Checkpoint files: the loop's progress and the method's whole state at a task boundary."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from clrepro.errors import UserError
from clrepro.files import write_bytes

FORMAT = 1


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({"format": FORMAT} | content, buffer)
    write_bytes(path, buffer.getvalue())


def read_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    try:
        content = torch.load(path, map_location=device, weights_only=True)
        too_new = content["format"] > FORMAT
    except (OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError) as error:
        cause = type(error).__name__
        raise UserError(f"{path} is not a readable checkpoint ({cause}). Run it again.") from None
    if too_new:
        raise UserError(f"{path} has format {content['format']}. Upgrade clrepro to read it.")
    return content

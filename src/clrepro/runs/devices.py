"""Choosing a torch device, and the switches that make its arithmetic repeatable."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from clrepro.errors import UserError
from clrepro.runs.provenance import processor


def pick_device(setting: str, slot: int = 0) -> torch.device:
    """With "auto" or "cuda", workers take the visible GPUs in turn."""
    name = setting.strip().lower()
    gpus = torch.cuda.device_count() if name in ("auto", "cuda") else 0
    if gpus:
        return torch.device("cuda", slot % gpus)
    try:
        device = torch.device("cpu" if name == "auto" else name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"cannot use device '{setting}' ({cause}). Try 'auto' or 'cpu'.") from None
    return device


def hardware(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else processor()


@contextmanager
def repeatable() -> Iterator[None]:
    """One thread, since the thread count changes the order of sums; and no cuDNN autotuning."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # squared gradients underflow, and denormals are slow
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)

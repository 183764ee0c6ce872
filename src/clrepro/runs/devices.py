"""Choosing a torch device, and the switches that make its arithmetic repeatable."""

import ctypes
import os
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path

import torch

from clrepro.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
CUDNN_ALIGNMENT = 16  # bytes


def pick_device(setting: str, slot: int = 0) -> torch.device:
    """With "auto" or "cuda", workers take the visible GPUs in turn."""
    name = setting.strip().lower()
    gpus = gpu_count() if name in ("auto", "cuda") else 0
    if gpus:
        return torch.device("cuda", slot % gpus)
    try:
        device = torch.device("cpu" if name == "auto" else name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"cannot use device '{setting}' ({cause}). Try 'auto' or 'cpu'.") from None
    return device


def gpu_count() -> int:
    """`device_count` asks the driver's library, and counts GPUs that this PyTorch cannot use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def wants_graphs() -> bool:
    """CUDA graphs, and TF32 convolutions. Opt-in, since neither has run on a GPU."""
    return os.environ.get("CLREPRO_CUDA_GRAPHS") == "1"


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return named[1].strip() if named else platform.processor() or platform.machine()


@contextmanager
def repeatable() -> Iterator[None]:
    """One thread, since the thread count changes the order of sums; and no cuDNN autotuning."""
    _keep_freed_memory()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # squared gradients underflow, and denormals are slow
    try:
        with torch.backends.cudnn.flags(
            enabled=True, deterministic=True, allow_tf32=wants_graphs()
        ):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def safe_kernels(parameters: Iterable[torch.Tensor]) -> AbstractContextManager[object]:
    """cuDNN faults on unaligned weights, which views of one vector can be. Then do without it."""
    aligned = all(parameter.data_ptr() % CUDNN_ALIGNMENT == 0 for parameter in parameters)
    return nullcontext() if aligned else torch.backends.cudnn.flags(enabled=False)


def off_default_stream(device: torch.device) -> AbstractContextManager[object]:
    """CUDA cannot capture a graph on its default stream."""
    graphs = wants_graphs() and device.type == "cuda"
    if graphs and torch.cuda.current_stream(device).cuda_stream == 0:
        return torch.cuda.stream(_stream(device))
    return nullcontext()


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@cache
def _keep_freed_memory() -> None:
    """glibc hands each freed megabyte back to the system. Faulting it in again halves our speed."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**28)

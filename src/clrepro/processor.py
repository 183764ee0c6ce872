"""The name and generation of this machine's CPU."""

import platform
from functools import cache
from pathlib import Path

ZEN5_FAMILY = 26


def processor() -> str:
    return _cpuinfo("model name") or platform.processor() or platform.machine()


def is_zen5_or_later() -> bool:
    return _cpuinfo("vendor_id") == "AuthenticAMD" and int(_cpuinfo("cpu family")) >= ZEN5_FAMILY


@cache
def _cpuinfo(field: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    values = (line.partition(":")[2].strip() for line in lines if line.startswith(field))
    return next(values, "")

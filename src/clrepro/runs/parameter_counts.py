"""Parameter counts of live models at the papers' scale, for NCCL's Table 1."""

from clrepro.runs.compute import build_method
from clrepro.runs.spec import resolve


def parameter_counts(benchmark: str) -> dict[str, int]:
    networks = {
        "backbone": ("single", {}),
        "nccl": ("nccl", {}),
        "nccl_blocks": ("nccl", {"layers": "blocks"}),
    }
    counts = {}
    for name, (method, settings) in networks.items():
        model = build_method(resolve(benchmark, method, "paper", settings)).model
        counts[name] = sum(vector.numel() for vector in model.vectors().values())
    return counts

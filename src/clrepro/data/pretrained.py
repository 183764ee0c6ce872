"""The ImageNet weights of ResNet-18, kept beside the raw datasets."""

from pathlib import Path

import huggingface_hub

from clrepro.data.sources.download import staged
from clrepro.data.sources.faults import BadFile, advising, verify
from clrepro.paths import raw_data_root

MODEL = "resnet18.a1_in1k"
REPOSITORY = f"timm/{MODEL}"
FILE = "model.safetensors"
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


def resnet18_weights() -> Path:
    """The checked safetensors file. The network is used only if it is absent."""
    path = raw_data_root() / MODEL / FILE
    remedy = (
        f"Put {FILE} from https://huggingface.co/{REPOSITORY} in {path.parent}, "
        "after moving any damaged copy away"
    )
    with advising("core50", remedy):  # the one benchmark that starts from these weights
        if path.exists():
            verify(path, SHA256, "sha256")
        else:
            _fetch(path)
    return path


def _fetch(path: Path) -> None:
    try:
        with staged(path) as partial:
            huggingface_hub.hf_hub_download(REPOSITORY, FILE, local_dir=partial.parent)
            verify(partial, SHA256, "sha256")
    except Exception as error:  # the hub's errors share no base class
        cause = f"the file sent {error.problem}" if isinstance(error, BadFile) else error
        raise BadFile(path, f"is missing and could not be downloaded: {cause}") from error

"""The table of extractors. To add one, add a row."""

from typing import Any, Literal

from pydantic import Field

from ovascope.core.errors import OvascopeError
from ovascope.core.records import Record

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Extractor(Record):
    name: str
    architecture: str  # in timm
    arguments: dict[str, Any] = Field(default_factory=dict)
    layout: Literal["timm", "dinov2", "ctranspath"] = "timm"  # how the file names its tensors
    width: int
    resize: Literal["bilinear", "bicubic"] = "bilinear"
    mean: tuple[float, float, float] = IMAGENET[0]
    std: tuple[float, float, float] = IMAGENET[1]
    repository: str = ""  # on Hugging Face
    file: str = "model.safetensors"
    revision: str | None = None
    sha256: str | None = None
    megabytes: int = 0
    gated: bool = False
    licence: str = "not stated"


_LAYER_SCALE = {"img_size": 224, "init_values": 1e-5}

_ROWS = [
    Extractor(
        name="phikon-v2",
        architecture="vit_large_patch16_224",
        arguments=_LAYER_SCALE,
        layout="dinov2",
        width=1024,
        resize="bicubic",
        repository="owkin/phikon-v2",
        revision="2ae989a9c40cffaa27f0a6cb29cc94d1d6f9a5fd",
        sha256="261ae680fa699b3b951597fd57aa19c02ef735805acb104b93af69b36d928569",
        megabytes=1213,
        licence="Owkin non-commercial",
    ),
    Extractor(
        name="ctranspath",
        architecture="swin_tiny_patch4_window7_224",
        layout="ctranspath",
        width=768,
        repository="jamesdolezal/CTransPath",  # a mirror: the makers publish on Google Drive only
        file="ctranspath.pth",
        megabytes=111,
        licence="GPL-3.0, non-commercial academic use",
    ),
    Extractor(
        name="uni",
        architecture="vit_large_patch16_224",
        arguments=_LAYER_SCALE,
        width=1024,
        repository="MahmoodLab/UNI",
        file="pytorch_model.bin",
        revision="b55a5ec6cade1a39edfe6534189a9b8ca7a022f0",
        sha256="56ef09b44a25dc5c7eedc55551b3d47bcd17659a7a33837cf9abc9ec4e2ffb40",
        megabytes=1214,
        gated=True,
        licence="CC-BY-NC-ND-4.0",
    ),
    Extractor(
        name="resnet18",
        architecture="resnet18",
        width=512,
        resize="bicubic",
        repository="timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        megabytes=47,
        licence="Apache-2.0",
    ),
    Extractor(
        name="dinov2-small",
        architecture="vit_small_patch14_dinov2",
        arguments=_LAYER_SCALE,
        layout="dinov2",
        width=384,
        resize="bicubic",
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        megabytes=88,
        licence="Apache-2.0",
    ),
]
EXTRACTORS = {row.name: row for row in _ROWS}


def all_extractors() -> dict[str, Extractor]:
    return EXTRACTORS


def find_extractor(name: str) -> Extractor | None:
    """The row of that name, or of that Hugging Face name."""
    return next((r for r in EXTRACTORS.values() if name.casefold() in (r.name, r.repository.casefold())), None)


def get_extractor(name: str) -> Extractor:
    if row := find_extractor(name):
        return row
    raise OvascopeError(f"There is no extractor {name!r}. Choose from {', '.join(EXTRACTORS)}.")

"""What made a set of features. A model takes only features of its own spec."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ovascope.core.records import Record
from ovascope.slides.tiling import PATCH_PX, TARGET_MPP
from ovascope.slides.tissue import TissueRule

OURS = "Ovascope"
OUR_TILING = f"{PATCH_PX} px at {TARGET_MPP} um/px"


class FeatureSpec(Record):
    extractor: str
    width: int = Field(gt=0, le=65536)
    weights_sha256: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")  # unknown for imported features
    definition: str | None = None  # a digest of the architecture and the preprocessing
    tiling: str = OUR_TILING
    tissue: TissueRule | None = None
    icc_profile: Literal["ignored"] = "ignored"  # extractors get the colours as stored, as in other tools
    made_by: str = OURS

    @model_validator(mode="after")
    def _plain_name(self) -> Self:
        """A colleague's model must not be able to point at a file, and our own features have a tissue rule."""
        if self.extractor.lower().endswith(".toml") or (self.weights_sha256 and self.tissue is None):
            raise ValueError("it does not describe features")
        return self

    @property
    def imported(self) -> bool:
        return self.weights_sha256 is None

    def differences(self, other: "FeatureSpec") -> str:
        ours, theirs = self.model_dump(mode="json"), other.model_dump(mode="json")
        return "; ".join(
            f"{key} is {str(theirs[key])[:24]}, not {str(value)[:24]}"
            for key, value in ours.items()
            if theirs[key] != value
        )

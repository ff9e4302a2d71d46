"""What `model.json` says of a trained model."""

from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic import Field, model_validator

from ovascope.core.records import Record
from ovascope.features.spec import FeatureSpec
from ovascope.models.scheme import Calibration, Scheme

FORMAT_VERSION = 1
CENTROIDS = "centroids"  # their name among the networks' tensors
MANIFEST_FILE, NETWORKS_FILE, SLIDES_FILE = "model.json", "networks.safetensors", "training-slides.json"
AggregatorName: TypeAlias = Literal["mean", "max", "abmil", "clam-sb", "dsmil", "dtp-transmil"]
AGGREGATOR_NAMES: tuple[AggregatorName, ...] = get_args(AggregatorName)
Protocol: TypeAlias = Literal["nested", "paper"]


class Performance(Record):
    """Out of fold, on the training cohort."""

    protocol: Protocol
    balanced_accuracy: float
    interval: tuple[float, float]  # 95%, by bootstrap
    confusion: list[list[int]]  # a row for each true class, in the scheme's order

    def sentence(self) -> str:
        low, high = self.interval
        caveat = " The paper's protocol makes this optimistic." if self.protocol == "paper" else ""
        return (
            f"Cross-validated balanced accuracy {self.balanced_accuracy:.2f} "
            f"(95% interval {low:.2f} to {high:.2f}) on {sum(map(sum, self.confusion))} slides.{caveat}"
        )


class Gate(Record):
    """Asks whether there is carcinoma at all, before Stage 1."""

    thresholds: list[float]
    calibration: Calibration
    confusion: tuple[tuple[int, int], tuple[int, int]]  # out of fold; carcinoma first

    def sentence(self) -> str:
        (found, missed), (mistaken, cleared) = self.confusion
        return (
            f"Out of fold, it passed {found} of {found + missed} carcinomas and stopped "
            f"{cleared} of {mistaken + cleared} tumour-free samples."
        )


class Familiarity(Record):
    """Limits on a slide's median cosine distance to the centroids of the training features."""

    usual: float  # for held-out training slides
    flagged_from: float
    refused_from: float
    patches: tuple[int, int]  # the fewest and the most in a training slide


class Manifest(Record):
    format: Literal["ovascope-model"] = "ovascope-model"
    format_version: int = FORMAT_VERSION
    name: str
    scheme: Scheme
    aggregator: AggregatorName
    features: FeatureSpec
    imported_features: FeatureSpec | None = None  # what it was trained on, if `features` only reproduces that
    thresholds: list[float] = Field(min_length=1, max_length=100)  # a Stage 1 logit for each fold
    calibrations: list[Calibration]  # for each stage
    gate: Gate | None = None
    familiarity: Familiarity
    networks_sha256: str
    performance: Performance
    training: dict[str, Any]  # the settings, for the record
    synthetic: bool = False
    licence: str = "not stated"
    ovascope_version: str

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        classes = len(self.scheme.classes)
        square = [len(row) for row in self.performance.confusion] == [classes] * classes
        gated = self.gate is None or len(self.gate.thresholds) == len(self.thresholds)
        if not (square and gated and len(self.calibrations) == len(self.scheme.outputs)):
            raise ValueError("its classes, stages and folds do not match")
        return self

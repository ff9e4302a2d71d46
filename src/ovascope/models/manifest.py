"""What `model.json` says of a trained model."""

from typing import Any, Literal, TypeAlias, get_args

from pydantic import Field

from ovascope.core.records import Record
from ovascope.features.spec import FeatureSpec
from ovascope.models.scheme import Scheme

FORMAT_VERSION = 1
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


class Manifest(Record):
    format: Literal["ovascope-model"] = "ovascope-model"
    format_version: int = FORMAT_VERSION
    name: str
    scheme: Scheme
    aggregator: AggregatorName
    features: FeatureSpec
    thresholds: list[float] = Field(min_length=1, max_length=100)  # a Stage 1 logit for each fold
    networks_sha256: str
    performance: Performance
    training: dict[str, Any]  # the settings, for the record
    synthetic: bool = False
    licence: str = "not stated"
    ovascope_version: str

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    @property
    def map_kind(self) -> str:
        return "response" if self.aggregator in ("mean", "max") else "attention"

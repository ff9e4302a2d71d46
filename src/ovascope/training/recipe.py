"""Recipes: which configurations to train, and how. The defaults are the paper's."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator

from ovascope.core.errors import OvascopeError
from ovascope.core.files import decode
from ovascope.core.folders import bundled_folder
from ovascope.core.records import Record, faults
from ovascope.features.extractors import find_extractor
from ovascope.models.manifest import AGGREGATOR_NAMES, AggregatorName, Protocol
from ovascope.models.scheme import Strategy
from ovascope.slides.tissue import TissueRule


class Training(Record):
    """What one network's training depends on, besides its slides."""

    epochs: int = Field(default=150, ge=1)
    warm_up_share: float = Field(default=0.1, ge=0, lt=1)  # 15 of 150 epochs
    patience: int = Field(default=30, ge=1)
    learning_rate: float = Field(default=1e-4, gt=0)
    weight_decay: float = Field(default=1e-4, ge=0)
    dropout: float = Field(default=0.25, ge=0, lt=1)
    gamma: float = Field(default=2.0, ge=0)
    weight_exponent: float = Field(default=1.5, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**31)


class Recipe(Record):
    extractors: tuple[str, ...] = Field(default=("phikon-v2", "ctranspath", "uni"), min_length=1)
    aggregators: tuple[AggregatorName, ...] = Field(default=AGGREGATOR_NAMES, min_length=1)
    strategies: tuple[Strategy, ...] = Field(default=("cascade", "flat"), min_length=1)
    first_class: str | None = None
    tissue: TissueRule = TissueRule.DEFAULT
    protocol: Protocol = "nested"
    folds: int = Field(default=5, ge=2, le=20)
    licence: str = "not stated"  # of the trained model, for its card
    training: Training = Training()

    @field_validator("extractors")
    @classmethod
    def _short_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        """Imported features may go by any name that can also name a folder."""
        names = tuple(row.name if (row := find_extractor(name)) else name for name in names)
        if odd := [name for name in names if not re.fullmatch(r"\w[\w.+-]*", name)]:
            raise ValueError(f"{odd[0]!r} is not an extractor's name")
        return names

    @field_validator("extractors", "aggregators", "strategies")
    @classmethod
    def _once_each(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))


def load_recipe(name: str | Path | None = None, **changes: Any) -> Recipe:
    """A TOML file or a bundled recipe, with `changes` laid over it. A change of None changes nothing."""
    content = _read(name) if name else {}
    for key, value in changes.items():
        if value is not None:
            (content.setdefault("training", {}) if key in Training.model_fields else content)[key] = value
    try:
        return Recipe.model_validate(content)
    except ValidationError as error:
        raise OvascopeError(f"{f'In {name}, a' if name else 'A'} setting is wrong. {faults(error)}.") from error


def one_configuration(recipe: Recipe) -> Recipe:
    """For a single model: max and a cascade, unless the recipe or an option chose otherwise."""
    aggregators = recipe.aggregators if "aggregators" in recipe.model_fields_set else ("max",)
    strategies = ("cascade",) if "cascade" in recipe.strategies else recipe.strategies
    choices = {"extractor": recipe.extractors, "aggregator": aggregators}
    if open_choices := [f"one --{name}" for name, values in choices.items() if len(values) > 1]:
        raise OvascopeError(f"One model needs {' and '.join(open_choices)}. For several, use `ovascope study`.")
    return recipe.model_copy(update={"aggregators": aggregators, "strategies": strategies})


def _read(name: str | Path) -> dict[str, Any]:
    bundled = {path.stem: path for path in sorted((bundled_folder() / "recipes").glob("*.toml"))}
    path = Path(name) if Path(name).is_file() else bundled.get(str(name))
    if path is None:
        raise OvascopeError(f"There is no recipe {name}. Give a TOML file, or one of {', '.join(bundled)}.")
    try:
        return tomllib.loads(decode(path.read_bytes()))
    except tomllib.TOMLDecodeError as error:
        raise OvascopeError(f"{path} is not valid TOML: {error}.") from error

"""A slide's micrometres per pixel, which is never guessed."""

from dataclasses import dataclass
from typing import Literal

from ovascope.core.errors import ScaleError
from ovascope.slides.source import Source

# Wider than any slide scanner, and far from the 72 or 300 dpi that image editors write.
PLAUSIBLE_MPP = (0.05, 8.0)
_SAME = 0.05


@dataclass(frozen=True)
class Scale:
    mpp: float
    origin: Literal["file", "objective", "user"]
    note: str = ""  # what a reader of the result should know about it


def plausible(mpp: float) -> bool:
    return PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]


def find_scale(source: Source, given: float | None) -> Scale | None:
    """The user's value, else the file's, else the one that its objective power implies."""
    stated = _stated_scale(source)
    if given is None:
        return stated
    if not plausible(given):
        raise ScaleError(f"{given:g} µm per pixel is not a slide's scale: 20x is about 0.5, and 40x about 0.25.")
    if stated and abs(given / stated.mpp - 1) > _SAME:
        return Scale(given, "user", f"The scale was set to {given:g} µm/px, but the file says {stated.mpp:.4g}.")
    return Scale(given, "user")


def _stated_scale(source: Source) -> Scale | None:
    if source.mpp and all(map(plausible, source.mpp)):
        across, down = source.mpp
        return Scale((across + down) / 2, "file") if abs(across / down - 1) <= _SAME else None
    if source.objective and plausible(mpp := 10 / source.objective):
        note = f"The file states no usable scale; {mpp:.3g} µm/px follows from its {source.objective:g}x objective."
        return Scale(mpp, "objective", note)
    return None

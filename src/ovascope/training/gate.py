"""What the gate trains on: enough patients, and tumour-free samples cut from carcinoma slides."""

import numpy as np
from numpy.typing import NDArray

from ovascope.annotations.coverage import coverage
from ovascope.annotations.regions import Annotations, findings
from ovascope.features.bag import Bag
from ovascope.models.manifest import FEWEST_TUMOUR_FREE_PATIENTS
from ovascope.slides.tiling import FEWEST_PATCHES

CARCINOMA, TUMOUR_FREE = 0, 1
FEWEST_CARCINOMA_PATIENTS = 20


def cut_for_gate(bag: Bag, chosen: NDArray[np.bool_], annotations: Annotations) -> list[tuple[NDArray[np.bool_], int]]:
    """The patches well inside Normal and Stroma outlines, and as many from the rest of the slide.

    Without that second bag, the gate would learn that a small bag is a tumour-free one.
    """
    regions = findings(annotations)
    if bag.patches is None or not (normal := [r for r in regions if r.label in ("Normal", "Stroma")]):
        return []
    tumour = coverage(bag.patches, [r for r in regions if r.label == "Tumor"])
    free = chosen & (coverage(bag.patches, normal) >= 0.9) & (tumour < 0.05)
    rest = np.flatnonzero(chosen & (tumour >= 0.5) if (chosen & (tumour >= 0.5)).any() else chosen & ~free)
    if free.sum() < FEWEST_PATCHES or not len(rest):
        return []
    twin = np.zeros(len(bag), bool)
    twin[np.random.default_rng(0).permutation(rest)[: free.sum()]] = True
    return [(free, TUMOUR_FREE), (twin, CARCINOMA)]


def too_few_for_gate(tumour_free: int, carcinoma: int) -> str | None:
    """Why these numbers of patients cannot show that a gate works, if they cannot."""
    if tumour_free < FEWEST_TUMOUR_FREE_PATIENTS:
        return (
            f"A gate needs tumour-free slides, or Normal or Stroma outlines, from {FEWEST_TUMOUR_FREE_PATIENTS} "
            f"patients, and the cohort has them from {tumour_free or 'none'}."
        )
    if carcinoma < FEWEST_CARCINOMA_PATIENTS:
        return f"A gate needs {FEWEST_CARCINOMA_PATIENTS} patients with carcinoma, and the cohort has {carcinoma}."
    return None

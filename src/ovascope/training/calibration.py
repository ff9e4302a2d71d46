"""Calibrating a stage on its held-out slides. Focal loss and class weights distort its probabilities."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from ovascope.models.scheme import Calibration

_SLOPES = (0.01, 100.0)
_CLOSE = (np.log(2), np.log(4))  # odds under 2 to 1 are always uncertain, and odds over 4 to 1 never
_UNCERTAIN_SHARE = 10  # per cent of the held-out slides that were called rightly


def calibrate(logits: NDArray, truth: NDArray, thresholded: bool) -> Calibration:
    """A temperature; with a threshold, which `logits` are already relative to, also an offset (Platt)."""
    count, classes = logits.shape
    # Platt's targets: as if each class had one more slide of every kind, so that no fit is ever certain.
    sizes = np.bincount(truth, minlength=classes)[truth, None]
    targets = (np.eye(classes)[truth] * sizes + 1) / (sizes + classes)
    first = np.eye(classes)[0]

    def loss(values: NDArray) -> float:
        return float(-(targets * log_softmax(values[0] * logits + values[1] * first, axis=1)).sum() / count)

    slope, offset = minimize(loss, [1.0, 0.0], bounds=[_SLOPES, (-10, 10) if thresholded else (0, 0)]).x
    leads = slope * np.diff(np.sort(logits, axis=1))[logits.argmax(axis=1) == truth, -1]
    close = np.clip(np.percentile(leads, _UNCERTAIN_SHARE) if len(leads) else np.inf, *_CLOSE)
    return Calibration(slope=slope, offset=offset, close=close)

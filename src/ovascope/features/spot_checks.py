"""Whether a quick network's features stay near enough to the plain one's, by their cosines."""

import itertools
from collections.abc import Sequence

LEAST_MEAN_COSINE, LEAST_COSINE = 0.9995, 0.995
_CHECK_EVERY = 100  # batches
# A few patches tell little of the mean. So their cosines must sum to this much over or under it to decide.
_CLEARLY_OVER, _CLEARLY_UNDER = 0.0007, 0.001


class SpotChecks:
    """Every batch is checked until the mean clearly meets the rule, and one now and then after that."""

    def __init__(self) -> None:
        self._batches = itertools.count(1)
        self._margin = 0.0

    def are_due(self) -> bool:
        return self._margin < _CLEARLY_OVER or next(self._batches) % _CHECK_EVERY == 0

    def accept(self, cosines: Sequence[float]) -> bool:
        self._margin += sum(cosine - LEAST_MEAN_COSINE for cosine in cosines)
        return min(cosines) >= LEAST_COSINE and self._margin > -_CLEARLY_UNDER

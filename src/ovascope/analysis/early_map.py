"""A map while most patches are unread: their scores are predicted from how they look in the overview.

It is kernel ridge regression, refitted at each call on a basis that is worked out once for a slide.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide

_FEWEST_READ, _MOST_FITTED = 24, 4096
_LEAST_CORRELATION = 0.15  # of predictions for patches left out of the fit
_STANDARD_ERRORS = 1.65  # by which it must pass zero, as chance does one time in twenty
_ENOUGH_ALONE = 0.25  # this share of the patches makes a map with no prediction at all
_LANDMARKS = 128
_KERNEL_WIDTH = 1.7  # in standard deviations of the descriptors
_RIDGE = 0.3
_NEARBY_CELLS = 1.5
_PLACE_WEIGHT = 0.5  # of a patch's position and surroundings, against its own look
_NEIGHBOURS_DOUBT = 0.2  # read neighbours correct half of their error when they are this dense

_bases: WeakKeyDictionary[Slide, tuple[Patches, NDArray]] = WeakKeyDictionary()


def fill_map(slide: Slide, patches: Patches, read: NDArray[np.bool_], scores: NDArray) -> NDArray | None:
    """A row of scores for every patch, from a row for each that is `read`. None while that would tell nothing.

    Each column is a map. One that cannot be predicted yet, beside one that can, is flat away from the read patches.
    Predictions vary less than scores do, so the result is for looking at, not for measuring.
    """
    if read.all():
        return scores
    if len(scores) < _FEWEST_READ or slide.overview is None:
        return None
    known = scores.reshape(len(scores), -1).astype(np.float64)
    mean = known.mean(axis=0)
    predicted, informative = _predict(_basis(slide, patches), np.flatnonzero(read), known - mean)
    if not informative.any() and read.mean() < _ENOUGH_ALONE:
        return None
    predicted[:, ~informative] = 0
    errors = _nearby_mean(patches, read, known - mean - predicted[read], doubt=_NEIGHBOURS_DOUBT)
    filled = (mean + predicted + errors).clip(known.min(axis=0), known.max(axis=0))
    filled[read] = known
    return filled.reshape(len(patches), *scores.shape[1:])


def _predict(basis: NDArray, rows: NDArray[np.intp], centred: NDArray) -> tuple[NDArray, NDArray[np.bool_]]:
    """Every patch's prediction, and for each column whether such predictions beat chance."""
    step = -(-len(rows) // _MOST_FITTED)
    given, wanted = basis[rows[::step]].astype(np.float64), centred[::step]
    solver = np.linalg.solve(given.T @ given + _RIDGE * np.eye(given.shape[1]), given.T)
    weights = solver @ wanted
    leverage = np.einsum("ij,ji->i", given, solver)[:, None]
    left_out = (given @ weights - leverage * wanted) / (1 - leverage)  # each as if it had not been in the fit
    least = max(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(len(wanted)))
    lengths = np.linalg.norm(left_out, axis=0) * np.linalg.norm(wanted, axis=0)
    return basis @ weights.astype(np.float32), (left_out * wanted).sum(axis=0) > least * lengths


def _nearby_mean(patches: Patches, given: NDArray[np.bool_], values: NDArray, doubt: float = 0) -> NDArray:
    """For every patch, the mean of the `given` patches' values round it, drawn toward zero where they are few."""
    columns, rows = ((patches.corners - patches.corners.min(axis=0)) // patches.size).T
    grid = np.zeros((rows.max() + 1, columns.max() + 1, 1 + values.shape[1]), np.float32)
    grid[rows[given], columns[given]] = np.column_stack([np.ones(len(values)), values])
    sums = gaussian_filter(grid, (_NEARBY_CELLS, _NEARBY_CELLS, 0), mode="constant")[rows, columns]
    return sums[:, 1:] / (sums[:, :1] + doubt)


def _basis(slide: Slide, patches: Patches) -> NDArray[np.float32]:
    """A row for each patch. Their products approximate a Matérn kernel of the descriptors (Nyström's method)."""
    if (
        (kept := _bases.get(slide))
        and kept[0].size == patches.size
        and np.array_equal(kept[0].corners, patches.corners)
    ):
        return kept[1]
    points = _descriptors(slide, patches)
    points /= _KERNEL_WIDTH * np.sqrt(points.shape[1])
    landmarks = np.random.default_rng(0).permutation(len(points))[:_LANDMARKS]
    squares = (points**2).sum(axis=1)
    distances = np.sqrt((squares[:, None] + squares[landmarks] - 2 * points @ points[landmarks].T).clip(0))
    kernel = (1 + distances) * np.exp(-distances)
    strengths, directions = np.linalg.eigh(kernel[landmarks].astype(np.float64))
    basis = kernel @ (directions / np.sqrt(strengths.clip(1e-4))).astype(np.float32)
    _bases[slide] = patches, basis
    return basis


def _descriptors(slide: Slide, patches: Patches) -> NDArray[np.float32]:
    """Each patch's colour, texture, surroundings and position, standardised."""
    pixels = _overview_pixels(slide, patches)
    red, green, blue = pixels.transpose(3, 0, 1, 2)
    colour, texture = [], []
    for channel in (green, red - green, blue - green):  # how much stain there is, and which
        colour.append(channel.mean(axis=(1, 2)))
        grain = np.abs(np.diff(channel, axis=1)).mean(axis=(1, 2)) + np.abs(np.diff(channel, axis=2)).mean(axis=(1, 2))
        texture += [np.log1p(grain), np.log1p(channel.std(axis=(1, 2)))]
    look = _standardised(np.column_stack(colour + texture))
    surroundings = _nearby_mean(patches, np.ones(len(patches), bool), look[:, :4])
    place = _standardised(np.hstack([surroundings, patches.corners]))
    return np.hstack([look, _PLACE_WEIGHT * place]).astype(np.float32)


def _overview_pixels(slide: Slide, patches: Patches) -> NDArray[np.float32]:
    """Patches x rows x columns x RGB."""
    assert slide.overview is not None
    height, width, _ = slide.overview.shape
    scale = np.divide((width, height), (slide.width, slide.height))
    offsets = np.arange(max(2, round(patches.size * scale.mean())))
    left, top = np.rint(patches.corners * scale).astype(int).T
    rows, columns = (top[:, None] + offsets).clip(max=height - 1), (left[:, None] + offsets).clip(max=width - 1)
    return slide.overview[rows[:, :, None], columns[:, None, :]].astype(np.float32)


def _standardised(table: NDArray) -> NDArray:
    table = table.astype(np.float64)
    return (table - table.mean(axis=0)) / table.std(axis=0).clip(1e-3)

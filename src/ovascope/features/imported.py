"""The feature and attention files of TRIDENT, CLAM and STAMP 2."""

import hashlib
import pickle
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError
from ovascope.features.bag import Bag, FeatureSpec
from ovascope.features.store import is_ours, open_h5, read_our_bag
from ovascope.slides.patches import Patches

_TOLERANCE = 0.06  # a level within 5% of 20x is read as it is
_NOMINAL_TOLERANCE = 0.15  # other tools cut at a nominal 20x or 40x, which scanners put at 0.44 to 0.55 µm/px


def read_bag(path: Path, mpp: float | None = None, patch_size: int | None = None) -> Bag:
    """Any tool's features. STAMP's positions need the slide's `mpp`; CLAM's may need `patch_size`."""
    if is_ours(path):
        return read_our_bag(path)
    features = read_features(path)
    if features.ndim != 2 or not features.size or features.dtype.kind not in "fiu":
        raise OvascopeError(f"{path} holds no table of patch features (shape {features.shape}). Extract it again.")
    if not np.isfinite(features).all():
        raise OvascopeError(f"{path} holds features that are not finite numbers. Extract it again.")
    tool, encoder, tiling, patches = "CLAM", "unnamed", "not stated", None
    notes = [f"{path.name} does not say where its patches lie. Give the .h5 file."]
    if path.suffix.lower() != ".pt":
        with open_h5(path) as file:
            tool, encoder, tiling = _origin(file, path)
            patches, notes = read_positions(file, path, len(features), mpp, patch_size)
    spec = FeatureSpec(extractor=encoder, width=features.shape[1], tiling=tiling, made_by=tool)
    identity = hashlib.sha256(np.ascontiguousarray(features, np.float32).data).hexdigest()
    return Bag(features, patches, spec, identity, notes=tuple(notes))


def check_scale(bag: Bag, path: Path, mpp: float | None, wanted_um: float | None, nominal: bool) -> None:
    """Refuse patches that cover another width of tissue than `wanted_um`, on a slide of `mpp`."""
    if not (bag.patches and mpp and wanted_um):
        return
    found_um = bag.patches.size * mpp
    if abs(found_um / wanted_um - 1) > (_NOMINAL_TOLERANCE if nominal else _TOLERANCE):
        raise OvascopeError(
            f"The patches of {path.name} are {found_um:.0f} µm across at the slide's {mpp:.4g} µm/px, and "
            f"{wanted_um:.0f} µm are needed. Check the slide's scale, and extract its features again."
        )


def read_features(path: Path) -> NDArray:
    if path.suffix.lower() == ".pt":
        return _read_tensor(path)
    with open_h5(path) as file:
        if not (name := next((name for name in ("features", "feats") if name in file), None)):
            raise OvascopeError(f"{path} holds no features, only {', '.join(file)}. Give the feature files.")
        return np.asarray(file[name])


def read_attention(path: Path, mpp: float | None, patch_size: int | None) -> tuple[Patches, NDArray, list[str]]:
    with open_h5(path) as file:
        if "attention_scores" not in file:
            raise OvascopeError(f"{path.name} has no dataset attention_scores, only {', '.join(file)}.")
        scores = np.atleast_1d(np.asarray(file["attention_scores"], float).squeeze())
        if scores.ndim != 1 or not len(scores) or not np.isfinite(scores).all():
            raise OvascopeError(f"{path.name} must hold one finite score for each patch, and has shape {scores.shape}.")
        patches, notes = read_positions(file, path, len(scores), mpp, patch_size)
    if patches is None:
        raise OvascopeError(" ".join(notes))
    return patches, scores, notes


def _read_tensor(path: Path) -> NDArray:
    import torch

    try:
        tensor = torch.load(path, map_location="cpu", weights_only=True)
        return np.asarray(tensor.detach().float())
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError, ValueError) as error:
        raise OvascopeError(
            f"{path} is not a plain tensor, and reading it could run code. Give that tool's .h5 files instead."
        ) from error


def _origin(file: h5py.File, path: Path) -> tuple[str, str, str]:
    """The tool, encoder and tiling, as far as the file tells."""
    if "feats" in file:
        if "augmented" in file or _stamp_tile_um(file) is None:
            raise OvascopeError(
                f"{path} is from STAMP 1, whose files do not say which axis is which. Extract it with STAMP 2."
            )
        return "STAMP", str(file.attrs.get("extractor", "unnamed")), f"{_stamp_tile_um(file):g} um"
    facts = file["coords"].attrs if "coords" in file else {}
    if "patch_size_level0" in facts:
        tiling = f"{facts.get('patch_size')} px at {float(facts.get('target_magnification', 0)):g}x"
        return "TRIDENT", str(file["features"].attrs.get("encoder", "unnamed")), tiling
    return "CLAM", "unnamed", "not stated"


def _stamp_tile_um(file: h5py.File) -> float | None:
    size = file.attrs.get("tile_size_um", file.attrs.get("tile_size") if file.attrs.get("unit") == "um" else None)
    return None if size is None else float(size)


def read_positions(
    file: h5py.File, path: Path, count: int, mpp: float | None, patch_size: int | None
) -> tuple[Patches | None, list[str]]:
    """Where the patches lie, in level-0 pixels, and how that is known or why it is not."""
    if "coords" not in file:
        return None, [f"{path.name} does not say where its patches lie."]
    corners = np.asarray(file["coords"])
    if corners.shape != (count, 2) or not np.isfinite(corners).all():
        raise OvascopeError(f"{path} has {count} patches but coords of shape {corners.shape}. Extract it again.")
    if tile_um := _stamp_tile_um(file):
        if mpp is None:
            return None, [
                f"{path.name} counts in µm, so its patches cannot be placed without the slide's scale (--mpp)."
            ]
        return Patches(np.rint(corners.astype(float) / mpp).astype(np.int64), round(tile_um / mpp)), []
    corners = np.rint(corners).astype(np.int64)
    if size := patch_size or _stated_size(file["coords"].attrs) or _clam_size(path):
        return Patches(corners, size), []
    if size := _usual_step(corners):
        note = f"{path.name} states no patch size; {size} px, the usual step between its patches, was taken."
        return Patches(corners, size), [note]
    return None, [f"{path.name} states no patch size, and its patches show none. Give it (--patch-size)."]


def _stated_size(facts: h5py.AttributeManager) -> int | None:
    if "patch_size_level0" in facts:
        return int(facts["patch_size_level0"])
    if "patch_size" in facts and "downsample" in facts:
        return round(float(facts["patch_size"] * np.ravel(facts["downsample"])[0]))
    return None


def _clam_size(path: Path) -> int | None:
    """CLAM states the size only in the file of coordinates that it keeps in a sister folder."""
    sister = path.parent.parent / "patches" / path.name
    if not sister.is_file():
        return None
    with open_h5(sister) as file:
        return _stated_size(file["coords"].attrs)


def _usual_step(corners: NDArray[np.int64]) -> int | None:
    """The commonest gap within a column. The smallest would mislead: each contour starts its own grid."""
    steps = np.diff(corners[np.lexsort((corners[:, 1], corners[:, 0]))], axis=0)
    gaps, counts = np.unique(steps[(steps[:, 0] == 0) & (steps[:, 1] > 0), 1], return_counts=True)
    return int(gaps[counts.argmax()]) if len(gaps) and counts.max() > len(corners) / 3 else None


def require_whole(bag: Bag, path: Path) -> None:
    if bag.tissue_patches:
        raise OvascopeError(f"{path} holds only a sample of its slide. Make the whole with `ovascope extract`.")

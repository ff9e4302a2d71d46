"""Finding one extractor's feature files among the folders that Ovascope, TRIDENT, STAMP and CLAM write."""

import re
from pathlib import Path

from ovascope.core.errors import OvascopeError
from ovascope.core.files import printable
from ovascope.slides.tiling import DEFAULT_MAGNIFICATION

ENDINGS = (".h5", ".hdf5", ".pt")
# Our name, then TRIDENT's and STAMP's. TRIDENT's lunit-vits8 and STAMP's chief-ctranspath are other networks.
_SYNONYMS = (
    ("uni", "uni_v1", "mahmood-uni"),
    ("uni2-h", "uni_v2", "uni2", "mahmood-uni2"),
    ("phikon-v2", "phikon_v2"),
    ("h-optimus-0", "hoptimus0"),
    ("virchow", "virchow-full", "virchow_full"),
    ("ctranspath", "xiyuewang-ctranspath"),
)
_HASHES = r"(-[0-9a-f]{8})*"  # STAMP's, of its weights and its code
_ANY_TILING = "*x_*px_*px_overlap"  # TRIDENT's folder for each way of cutting patches


def feature_files(folder: Path, extractor: str, magnification: int = DEFAULT_MAGNIFICATION) -> dict[Path, str]:
    """The feature files in `folder` or in its subfolder for `extractor`, with their slides' names."""
    if not folder.is_dir():
        raise OvascopeError(f"{folder} is not a folder. Give the folder that holds the feature files.")
    tilings = sorted(folder.glob(_ANY_TILING))
    ours = [tiling for tiling in tilings if re.fullmatch(rf"{magnification}(\.0)?x_256px_0px_overlap", tiling.name)]
    by_preference = (
        [folder / extractor],
        [folder / f"features_{extractor}"],
        _named_after(extractor, [folder]),
        _named_after(extractor, ours),
        _named_after(extractor, tilings),
        [folder / "h5_files"],
        [folder],
    )
    for places in by_preference:
        filled = {place: files for place in places if (files := _files_in(place))}
        if len(filled) > 1:
            names = ", ".join(str(place.relative_to(folder)) for place in filled)
            raise OvascopeError(f"{folder} holds {extractor} features in several folders: {names}. Give one of them.")
        if filled:
            return filled.popitem()[1]
    raise OvascopeError(f"Neither {folder} nor {folder / extractor} holds feature files (.h5 or .pt).")


def find_features(folder: Path, slide_name: str, extractor: str, magnification: int = DEFAULT_MAGNIFICATION) -> Path:
    for file, name in feature_files(folder, extractor, magnification).items():
        if name == slide_name:
            return file
    raise OvascopeError(f"{folder} has no feature file for {slide_name}.")


def _named_after(extractor: str, parents: list[Path]) -> list[Path]:
    bare = re.sub(f"{_HASHES}$", "", extractor)  # a model of STAMP's features has STAMP's name for them
    names = next((group for group in _SYNONYMS if bare in group), (extractor,))
    pattern = re.compile(f"(features_)?({'|'.join(map(re.escape, names))}){_HASHES}")
    return [child for parent in parents for child in sorted(parent.glob("*")) if pattern.fullmatch(child.name)]


def _files_in(place: Path) -> dict[Path, str]:
    files = [file for file in sorted(place.glob("[!.]*")) if file.suffix.lower() in ENDINGS]
    placed = {file.stem for file in files if file.suffix.lower() != ".pt"}  # .h5 also has the positions
    return {file: printable(file.stem) for file in files if file.suffix.lower() != ".pt" or file.stem not in placed}

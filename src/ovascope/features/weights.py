"""Finding an extractor's weights: the user's file, or Hugging Face. Never any others."""

import os
from dataclasses import dataclass
from pathlib import Path

from ovascope.core.digests import file_digest
from ovascope.core.errors import WeightsError
from ovascope.core.files import write_bytes
from ovascope.core.folders import data_folder
from ovascope.core.progress import Job, Progress, finish
from ovascope.features.bag import FeatureSpec, our_tiling
from ovascope.features.extractors import Extractor
from ovascope.slides.tiling import DEFAULT_MAGNIFICATION
from ovascope.slides.tissue import TissueRule


@dataclass(frozen=True)
class Weights:
    extractor: Extractor
    path: Path
    sha256: str

    def spec(self, tissue: TissueRule, magnification: int = DEFAULT_MAGNIFICATION) -> FeatureSpec:
        row = self.extractor
        return FeatureSpec(
            extractor=row.name,
            width=row.width,
            weights_sha256=self.sha256,
            definition=row.definition,
            tiling=our_tiling(magnification),
            tissue=tissue,
        )


def find_weights(extractor: Extractor, file: Path | None = None, needed: str | None = None) -> Job[Weights]:
    """`needed` is the SHA-256 that a trained model asks for; any other weights are then refused."""
    if file and not file.is_file():
        raise WeightsError(f"{file} does not exist. Give the path of the {extractor.name} weights file.")
    path = file or local_weights(extractor, needed)
    if path is None and needed and not _is_published(extractor, needed):
        raise WeightsError(
            f"This model was trained with its own {extractor.name} weights (SHA-256 {needed[:12]}), "
            "not the published ones. Give that file (--weights FILE on the command line)."
        )
    expected = needed or (None if file else extractor.sha256)
    path = path or (yield from _download(extractor))
    found = yield from file_digest(path)
    if expected and found != expected:
        raise WeightsError(
            f"{path} is not the {extractor.name} weights file that is needed: its SHA-256 is {found[:12]}, "
            f"not {expected[:12]}. Give the right file (--weights FILE on the command line), "
            "or delete this one if its download was damaged."
        )
    if file:
        _remember(found, file)
        # Other weights than the published ones are used again only by a model that asks for them.
        if _is_published(extractor, found):
            _remember(extractor.name, file)
    return Weights(extractor, path.absolute(), found)


def _is_published(extractor: Extractor, sha256: str | None) -> bool:
    """True also if either digest is unknown."""
    return sha256 is None or extractor.sha256 in (None, sha256)


def _remember(key: str, file: Path) -> None:
    write_bytes(data_folder() / "weights" / key, os.fsencode(file.absolute()))


def _remembered(key: str) -> Path | None:
    """Where the user last gave a file of this digest or extractor, so that they need give it only once."""
    note = data_folder() / "weights" / key
    path = Path(os.fsdecode(note.read_bytes())) if note.is_file() else None
    return path if path and path.is_file() else None


def local_weights(extractor: Extractor, needed: str | None = None) -> Path | None:
    """The file that would be used, if it is on this machine."""
    if path := _remembered(needed or extractor.name):
        return path
    path = _downloaded(extractor)
    # A model may have been trained on a mirror's file before its makers' digest was pinned.
    if path and (_is_published(extractor, needed) or finish(file_digest(path)) == needed):
        return path
    return None


def download_notice(extractor: Extractor, needed: str | None = None) -> str | None:
    """What the user should know before the weights are fetched; None if they are here."""
    if local_weights(extractor, needed):
        return None
    if not extractor.repository or not _is_published(extractor, needed):
        return f"It needs its own {extractor.name} weights file."
    access = " It is gated: ask its makers for access first." if extractor.gated else ""
    return f"{extractor.name} must be downloaded ({extractor.size}). Licence: {extractor.licence}.{access}"


def _downloaded(extractor: Extractor) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if not extractor.repository:
        return None
    found = try_to_load_from_cache(extractor.repository, extractor.file, revision=extractor.revision)
    return Path(found) if isinstance(found, str) else None


def _download(extractor: Extractor) -> Job[Path]:
    if not extractor.repository:
        raise WeightsError(
            f"{extractor.name} names no repository. Give its weights (--weights FILE on the command line)."
        )
    from ovascope.features.download import download  # huggingface_hub is slow to import

    step = f"Downloading {extractor.name} ({extractor.size}; licence: {extractor.licence})"
    yield Progress(step, announce=True)
    try:
        return (yield from download(extractor.repository, extractor.file, extractor.revision, step))
    except Exception as error:  # huggingface_hub's and its HTTP client's, which differ between versions
        raise WeightsError(_how_to_get(extractor, error)) from error


def _how_to_get(extractor: Extractor, error: BaseException) -> str:
    page = f"https://huggingface.co/{extractor.repository}"
    disk = isinstance(error, OSError) and error.strerror
    cause = f": {disk}" if disk else f" ({type(error).__name__})"
    first = f"They are gated: ask for access at {page} and run `hf auth login`" if extractor.gated else None
    return (
        f"The {extractor.name} weights could not be downloaded{cause}. {first or f'Check that {page} can be reached'}, "
        f"or fetch {extractor.file} on another machine and give that file (--weights FILE on the command line)."
    )

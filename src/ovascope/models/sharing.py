"""Models from and for colleagues. Files are taken by their fixed names, and none can run."""

import re
import shutil
import tempfile
import zipfile
import zlib
from itertools import count
from pathlib import Path, PurePosixPath

from ovascope.core.errors import OvascopeError
from ovascope.core.files import atomic, protect
from ovascope.core.progress import finish
from ovascope.models.files import known_models, library_folder, load_trained, save_model
from ovascope.models.manifest import CARD_FILE, MANIFEST_FILE, NETWORKS_FILE, SLIDES_FILE
from ovascope.models.model import Model
from ovascope.models.trained import TrainedModel

_NEEDED = (MANIFEST_FILE, NETWORKS_FILE)
_MOST_BYTES = {MANIFEST_FILE: 1 << 20, NETWORKS_FILE: 2 << 30, SLIDES_FILE: 64 << 20, CARD_FILE: 1 << 20}
_MOST_INFLATION = 20  # trained weights hardly compress at all
_COMMENT = b"ovascope-model"


def add_model(source: str) -> TrainedModel:
    """Copy a folder, a zip file or a Hugging Face repository into the user's own models."""
    path = Path(source)
    with tempfile.TemporaryDirectory() as scratch:
        folder = path.parent if path.name == MANIFEST_FILE else path
        if folder.is_file():
            folder = _unzip(path, Path(scratch))
        elif not folder.is_dir():
            folder = _download(source, Path(scratch))
        if not (folder / MANIFEST_FILE).is_file():
            raise OvascopeError(f"{source} holds no {MANIFEST_FILE}. Choose a model that Ovascope trained.")
        model = load_trained(folder)
        finish(model.prepare())
        home = free_folder(model.name)
        manifest = model.manifest.model_copy(update={"name": home.name})
        return save_model(home, manifest, (folder / NETWORKS_FILE).read_bytes(), model.training_slides)


def free_folder(name: str) -> Path:
    """A new folder among the user's own models, whatever `name` holds."""
    stem = re.sub(r"[^\w+-]+", "-", name).strip("-")[:60] or "model"
    taken = {known.casefold() for known in known_models()}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(
        library_folder() / n for n in names if n.casefold() not in taken and not (library_folder() / n).exists()
    )


def _unzip(path: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            for name, most in _MOST_BYTES.items():
                members = [member for member in archive.infolist() if PurePosixPath(member.filename).name == name]
                if len(members) != 1 and name not in _NEEDED:
                    continue
                if len(members) != 1 or members[0].file_size > most:
                    raise OvascopeError(f"{path.name} must hold one {name}, of at most {most >> 20} MB.")
                if members[0].file_size > max(_MOST_INFLATION * path.stat().st_size, 1 << 20):
                    raise OvascopeError(f"{path.name} would unpack to far more than a model does. Ask for it again.")
                with archive.open(members[0]) as packed, (folder / name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise OvascopeError(f"{path.name} is not a whole zip file ({error}). Ask for it again.") from error
    return folder


def _download(name: str, folder: Path) -> Path:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or name.lower().endswith(".zip"):
        raise OvascopeError(f"{name} is not a folder, a zip file or a Hugging Face name such as owner/model.")
    from huggingface_hub import hf_hub_download

    try:
        for file in _NEEDED:
            hf_hub_download(name, file, local_dir=folder)
    except Exception as error:  # the hub's client has many kinds, and all mean the same to the user
        raise OvascopeError(
            f"{name} is not a folder here, and no Ovascope model could be fetched from "
            f"https://huggingface.co/{name} ({type(error).__name__}). Check the name and the connection."
        ) from error
    return folder


def export_model(model: Model, path: Path) -> None:
    """A zip file without the side file of training slides."""
    if not isinstance(model, TrainedModel):
        raise OvascopeError(f"{model.name} comes with Ovascope, so there is nothing to export.")
    protect([path], lambda file: zipfile.is_zipfile(file) and file.read_bytes().endswith(_COMMENT))
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.comment = _COMMENT
        for name in (*_NEEDED, CARD_FILE):
            if (model.folder / name).is_file():
                archive.write(model.folder / name, name)

"""Model folders: JSON and safetensors, nothing that can run."""

import html
import json
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from ovascope.core.errors import OvascopeError, refuse_newer
from ovascope.core.files import head, protect, write_bytes, write_json, write_text
from ovascope.core.folders import bundled_folder, data_folder
from ovascope.core.records import faults
from ovascope.models.check import Check, check_file, read_check, write_check
from ovascope.models.manifest import CARD_FILE, FORMAT_VERSION, MANIFEST_FILE, NETWORKS_FILE, SLIDES_FILE, Manifest
from ovascope.models.model import Model
from ovascope.models.seal import check_seal
from ovascope.models.trained import TrainedModel, TrainingSlides
from ovascope.models.zero_shot import ZeroShot

AnyModel = TypeVar("AnyModel", bound=Model)


def library_folder() -> Path:
    return data_folder() / "models"


def known_models() -> dict[str, str]:
    """The models that need no path, and their locations: the user's own, then the bundled ones."""
    found: dict[str, str] = {}
    for library in (library_folder(), bundled_folder()):
        for manifest in sorted(library.glob(f"[!.]*/{MANIFEST_FILE}")):
            found.setdefault(manifest.parent.name, str(manifest.parent))
    return found | {ZeroShot.name: ZeroShot.location}


def load_model(name: str | Path, checks: Path | None = None) -> Model:
    """The model in a folder, or the installed model of that name, with this lab's check of it.

    `checks` is where the user keeps those, for a worker that has another home.
    """
    folder = Path(name).parent if Path(name).name == MANIFEST_FILE else Path(name)
    if (folder / MANIFEST_FILE).is_file():
        return load_trained(folder, checks)
    known = known_models()
    if str(name) not in known:
        raise OvascopeError(
            f"There is no model {name}: it is neither a folder with a {MANIFEST_FILE} nor one of "
            f"{', '.join(known)}. Check the path, or make a model with `ovascope train`."
        )
    if str(name) == ZeroShot.name:
        return _with_its_check(ZeroShot(), checks)
    return load_trained(Path(known[str(name)]), checks)


def keep_check(model: AnyModel, check: Check) -> AnyModel | None:
    """From now on, in this lab, the model loads with `check`. None if that is too small to replace the one it has."""
    if not check.may_replace(model.check):
        return None
    write_check(check_file(model.identity), check)
    return model.with_check(check)


def _with_its_check(model: AnyModel, checks: Path | None) -> AnyModel:
    return model.with_check(read_check(check_file(model.identity, checks), model.features.width))


def load_trained(folder: Path, checks: Path | None = None) -> TrainedModel:
    path = folder / MANIFEST_FILE
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != "ovascope-model":
            raise OvascopeError(f"{path} is not an Ovascope model. Choose a folder that `ovascope train` wrote.")
        refuse_newer(path, content.get("format_version"), FORMAT_VERSION)
        manifest = Manifest.model_validate(content)
        path = folder / SLIDES_FILE
        slides = TypeAdapter(TrainingSlides).validate_json(path.read_bytes() if path.is_file() else b"{}")
        if not set(slides.folds.values()) <= set(range(len(manifest.thresholds))):
            raise ValueError("it names folds that the model lacks")
    except ValueError as error:
        cause = faults(error) if isinstance(error, ValidationError) else error
        raise OvascopeError(f"{path} is damaged ({cause}). Copy or train the model again.") from error
    if not (folder / NETWORKS_FILE).is_file():
        raise OvascopeError(f"{folder} lacks {NETWORKS_FILE}. Copy the model's whole folder.")
    check_seal(folder, manifest)
    return _with_its_check(TrainedModel(folder.absolute(), manifest, slides), checks)


def protect_model_folder(folder: Path) -> None:
    """Refuse a place where saving would replace something other than one of our models."""
    if folder.exists() and not folder.is_dir():
        raise OvascopeError(f"{folder} is a file, and a model is a folder. Choose another place.")
    manifest = folder / MANIFEST_FILE
    ours = manifest.is_file() and b'"ovascope-model"' in head(manifest)
    protect([folder / name for name in (MANIFEST_FILE, NETWORKS_FILE, SLIDES_FILE, CARD_FILE)], lambda _: ours)


def save_model(folder: Path, manifest: Manifest, networks: bytes, slides: TrainingSlides) -> TrainedModel:
    """The manifest goes first and the networks last: until their digests agree, the model refuses to run."""
    protect_model_folder(folder)
    write_json(folder / MANIFEST_FILE, manifest.as_stored())
    write_text(folder / CARD_FILE, _card_page(TrainedModel(folder, manifest, slides)))
    if slides.folds:
        write_json(folder / SLIDES_FILE, asdict(slides))
    else:
        (folder / SLIDES_FILE).unlink(missing_ok=True)
    write_bytes(folder / NETWORKS_FILE, networks)
    return load_trained(folder)


def _card_page(model: Model) -> str:
    facts = "".join(f"- **{key}:** {value}\n" for key, value in model.card().items())
    return html.escape(f"# {model.title}\n\nAn Ovascope model. Research use only.\n\n{facts}", quote=False)

"""Model folders: JSON and safetensors, nothing that can run."""

import json
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ovascope.core.errors import OvascopeError, refuse_newer
from ovascope.core.files import head, protect, write_bytes, write_json
from ovascope.core.folders import bundled_folder, data_folder
from ovascope.core.records import faults
from ovascope.models.manifest import FORMAT_VERSION, MANIFEST_FILE, NETWORKS_FILE, SLIDES_FILE, Manifest
from ovascope.models.model import Model, TrainingSlides


def library_folder() -> Path:
    return data_folder() / "models"


def known_models() -> dict[str, Path]:
    """The models that need no path: the user's own, then the bundled ones."""
    found: dict[str, Path] = {}
    for library in (library_folder(), bundled_folder()):
        for manifest in sorted(library.glob(f"[!.]*/{MANIFEST_FILE}")):
            found.setdefault(manifest.parent.name, manifest.parent)
    return found


def load_model(name: str | Path) -> Model:
    """The model in a folder, or the installed model of that name."""
    folder = Path(name).parent if Path(name).name == MANIFEST_FILE else Path(name)
    if not (folder / MANIFEST_FILE).is_file():
        known = known_models()
        if str(name) not in known:
            raise OvascopeError(
                f"There is no model {name}: it is neither a folder with a {MANIFEST_FILE} nor one of "
                f"{', '.join(known)}. Check the path, or make a model with `ovascope train`."
            )
        folder = known[str(name)]
    path = folder / MANIFEST_FILE
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != "ovascope-model":
            raise OvascopeError(f"{path} is not an Ovascope model. Choose a folder that `ovascope train` wrote.")
        refuse_newer(path, content.get("format_version"), FORMAT_VERSION)
        manifest = Manifest.model_validate(content)
        path = folder / SLIDES_FILE
        slides = TypeAdapter(TrainingSlides).validate_json(path.read_bytes() if path.is_file() else b"{}")
    except ValueError as error:
        cause = faults(error) if isinstance(error, ValidationError) else error
        raise OvascopeError(f"{path} is damaged ({cause}). Copy or train the model again.") from error
    if not (folder / NETWORKS_FILE).is_file():
        raise OvascopeError(f"{folder} lacks {NETWORKS_FILE}. Copy the model's whole folder.")
    return Model(folder.absolute(), manifest, slides)


def protect_model_folder(folder: Path) -> None:
    """Refuse a place where saving would replace something other than one of our models."""
    if folder.exists() and not folder.is_dir():
        raise OvascopeError(f"{folder} is a file, and a model is a folder. Choose another place.")
    manifest = folder / MANIFEST_FILE
    ours = manifest.is_file() and b'"ovascope-model"' in head(manifest)
    protect([folder / name for name in (MANIFEST_FILE, NETWORKS_FILE, SLIDES_FILE, "README.md")], lambda _: ours)


def save_model(folder: Path, manifest: Manifest, networks: bytes, slides: TrainingSlides | None) -> Model:
    """The manifest goes first and the networks last: until their digests agree, the model refuses to run."""
    protect_model_folder(folder)
    write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json"))
    write_bytes(folder / "README.md", _card_page(manifest).encode())
    if slides:
        write_json(folder / SLIDES_FILE, asdict(slides))
    write_bytes(folder / NETWORKS_FILE, networks)
    return load_model(folder)


def card(manifest: Manifest) -> dict[str, str]:
    """What a user should know of a model before trusting it."""
    features, scheme = manifest.features, manifest.scheme
    counts = zip(scheme.classes, manifest.performance.confusion, strict=True)
    weights = f"weights {features.weights_sha256[:12]}" if features.weights_sha256 else f"from {features.made_by}"
    facts = {
        "Classes (slides)": ", ".join(f"{name} ({sum(row)})" for name, row in counts),
        "Extractor": f"{features.extractor}, {weights}",
        "Aggregator": f"{manifest.aggregator}, {scheme.strategy}, {len(manifest.thresholds)} fold(s)",
        "Measured": manifest.performance.sentence(),
        "Licence": manifest.licence,
    }
    warning = "Trained on drawn slides, not tissue. It gives no subtype for any other slide."
    return {"Synthetic": warning, **facts} if manifest.synthetic else facts


def _card_page(manifest: Manifest) -> str:
    facts = "".join(f"- **{key}:** {value}\n" for key, value in card(manifest).items())
    return f"# {manifest.title}\n\nAn Ovascope model. Research use only.\n\n{facts}"

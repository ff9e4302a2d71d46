"""Tying model.json to its networks, so that a change to either is noticed.

It catches edits and mix-ups. It is no signature: whoever can write both files can seal them again.
"""

import hashlib
import html
import json
import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.numpy
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError
from ovascope.core.files import head
from ovascope.models.card import CLASSES
from ovascope.models.manifest import CARD_FILE, MANIFEST_FILE, NETWORKS_FILE, Manifest

_SEAL = "manifest_sha256"


def seal(manifest: Manifest, tensors: Mapping[str, NDArray]) -> tuple[Manifest, bytes]:
    """The manifest with the digest of the networks' file, and that file with the digest of the manifest."""
    manifest = Manifest.model_validate(manifest.model_dump(mode="json"))  # so that defaults are stored too
    networks = safetensors.numpy.save(dict(tensors), {_SEAL: manifest.seal()})
    return manifest.model_copy(update={"networks_sha256": hashlib.sha256(networks).hexdigest()}), networks


def check_seal(folder: Path, manifest: Manifest) -> None:
    """Reads only the header of the networks' file."""
    path = folder / NETWORKS_FILE
    try:  # by hand, since safetensors opens only paths that are UTF-8
        size = min(int.from_bytes(head(path, 8), "little"), path.stat().st_size)
        found = json.loads(head(path, 8 + size)[8:]).get("__metadata__", {}).get(_SEAL)
    except (ValueError, AttributeError) as error:
        raise OvascopeError(f"{path} is damaged. Copy or train the model again.") from error
    if found is None and manifest.format_version == 1:
        _check_class_order(folder, manifest)
    elif found != manifest.seal():
        raise OvascopeError(
            f"{path} does not hold the networks that its {MANIFEST_FILE} describes: one of them was changed after "
            "training, so the calls could be wrong. Copy or train the model again."
        )


def _check_class_order(folder: Path, manifest: Manifest) -> None:
    """Version 1 has no seal. Its card is the only other record of the classes."""
    card = folder / CARD_FILE
    text = html.unescape(head(card).decode(errors="replace")) if card.is_file() else ""
    line = re.search(rf"\*\*{re.escape(CLASSES)}:\*\* (.*)", text)
    listed = tuple(re.findall(r"(.+?) \(\d+\)(?:, |\s*$)", line[1])) if line else ()
    if listed != manifest.scheme.classes and sorted(listed) == sorted(manifest.scheme.classes):
        raise OvascopeError(
            f"The classes in {folder / MANIFEST_FILE} were reordered after training, so the calls would be wrong. "
            f"Its {CARD_FILE} has them as {', '.join(listed)}. Copy or train the model again."
        )

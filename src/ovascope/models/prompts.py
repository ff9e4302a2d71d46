"""KEEP's sentences, and their vectors from its text tower."""

import importlib.util
import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovascope.core.digests import digest_of
from ovascope.core.errors import OvascopeError, WeightsError
from ovascope.core.files import write_bytes
from ovascope.core.folders import cache_folder
from ovascope.core.progress import Job, Progress
from ovascope.core.runtime import isolate_triton
from ovascope.features.extractors import EXTRACTORS
from ovascope.features.weights import find_weights

NAMES = {
    "HGSC": ("high-grade ovary serous carcinoma", "high-grade serous carcinoma of the ovary"),
    "EC": ("ovary endometrioid carcinoma", "endometrioid carcinoma of the ovary"),
    "CC": ("ovarian clear cell carcinoma", "clear cell carcinoma of the ovary"),
    "LGSC": ("low-grade ovary serous carcinoma", "low-grade serous carcinoma of the ovary"),
    "MC": ("ovarian mucinous carcinoma", "mucinous carcinoma of the ovary"),
    "Normal": ("normal ovarian tissue", "ovary normal tissue", "ovary non-cancerous tissue"),
}
_PICTURES = (
    *("a photomicrograph", "an image", "a histopathological image", "a histopathological photograph"),
    *("an H&E stained image", "an H&E image"),
)
TEMPLATES = (
    "{}.",
    *(f"{picture} {link} {{}}." for picture in _PICTURES for link in ("of", "showing")),
    *(f"{opening} {{}}." for opening in ("an example of", "this is", "there is", "shows", "presence of")),
    *(f"{{}}{closing}." for closing in (" is shown", " is present", ", H&E stain", ", H&E")),
)
SENTENCES = [template.format(name) for template in TEMPLATES for names in NAMES.values() for name in names]


def sentence_vectors(file: Path | None, sha256: str | None) -> Job[NDArray[np.float32]]:
    """Unit vectors by template, then by name. They are computed once for a set of weights."""
    path = cache_folder("prompts") / f"{digest_of(sha256, SENTENCES)}.npz"
    with suppress(Exception), np.load(path) as saved:  # missing or damaged: either way it is made again
        return np.asarray(saved["vectors"])
    if not importlib.util.find_spec("transformers"):
        raise OvascopeError("KEEP's text side needs an extra. In Ovascope's folder, run: pip install \".[zero-shot]\"")
    weights = yield from find_weights(EXTRACTORS["keep"], file, sha256)
    yield Progress("Reading KEEP's prompts")
    vectors = encode(weights.path, SENTENCES).reshape(len(TEMPLATES), len(SENTENCES) // len(TEMPLATES), -1)
    np.savez(content := io.BytesIO(), vectors=vectors)
    write_bytes(path, content.getvalue())
    return vectors


def encode(weights: Path, sentences: list[str]) -> NDArray[np.float32]:
    """With transformers' own BERT, so that none of the repository's code runs."""
    isolate_triton()
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    from ovascope.features.networks import read_state

    tower = BertModel(BertConfig(**json.loads(_companion(weights, "config.json").read_bytes())["text_config"])).eval()
    state = {key.removeprefix("text."): value for key, value in read_state(weights).items() if key.startswith("text.")}
    state.pop("embeddings.position_ids", None)
    try:
        tower.load_state_dict(state, strict=True)
    except RuntimeError as error:
        raise WeightsError(f"{weights.name} does not hold the text tower that its config.json describes.") from error
    words = _companion(weights, "vocab.txt").read_text("utf-8").split("\n")
    tokenizer = BertTokenizer({word: number for number, word in enumerate(words) if word}, do_lower_case=True)
    with torch.inference_mode():
        pooled = tower(**tokenizer(sentences, padding=True, return_tensors="pt")).pooler_output
    return torch.nn.functional.normalize(pooled, dim=1).numpy()


def _companion(weights: Path, name: str) -> Path:
    if (beside := weights.with_name(name)).is_file():
        return beside
    from huggingface_hub import hf_hub_download

    row = EXTRACTORS["keep"]
    try:
        return Path(hf_hub_download(row.repository, name, revision=row.revision))
    except OSError as error:
        raise WeightsError(f"KEEP's {name} could not be downloaded. Put it beside {weights}.") from error

"""A model's networks: one for each fold and stage."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError
from ovascope.models.aggregators import AGGREGATORS, Aggregator
from ovascope.models.manifest import NETWORKS_FILE, Manifest


class Ensemble:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        path = folder / NETWORKS_FILE
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != manifest.networks_sha256:
            raise OvascopeError(f"{path} is damaged or belongs to another model. Copy or train the model again.")
        build = AGGREGATORS[manifest.aggregator]
        with torch.device("meta"):  # nothing is allocated before the file proves to hold it
            self._stages: list[list[Aggregator]] = [
                [build(manifest.features.width, len(names)).eval() for _ in manifest.thresholds]
                for names in manifest.scheme.outputs
            ]
        networks = {
            f"stage{stage}-fold{fold}": network
            for stage, members in enumerate(self._stages, 1)
            for fold, network in enumerate(members)
        }
        try:
            torch.nn.ModuleDict(networks).load_state_dict(safetensors.torch.load(content), assign=True)
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise OvascopeError(f"{path} does not hold the networks that its model.json describes.") from error

    @torch.inference_mode()
    def explain(self, features: NDArray, folds: Sequence[int]) -> tuple[list[NDArray], list[NDArray]]:
        """For each stage: the folds' logits, and their mean patch scores for each class.

        Always on the CPU in single precision, so that a call does not depend on the device.
        """
        bag = torch.from_numpy(features).float()
        logits, scores = [], []
        for members in self._stages:
            outputs = [members[fold].explain(bag) for fold in folds]
            logits.append(np.stack([output[0] for output in outputs]))
            scores.append(np.mean([output[1].numpy() for output in outputs], axis=0))
        return logits, scores

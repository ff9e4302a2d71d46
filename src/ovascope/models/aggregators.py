"""The six ways from a bag of patch features to a slide's logits."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovascope.features.devices import has_onednn

HIDDEN = 512
_PATCHES_AT_ONCE = 4096
_WORTH_CONVERTING = 1 << 18  # rows times outputs


def product(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`. Torch's usual library for it, MKL, runs at half of oneDNN's speed on AMD's cores."""
    if rows.is_cpu and rows.ndim == 2 and len(rows) * len(matrix) >= _WORTH_CONVERTING and has_onednn():
        return functional.linear(rows.to_mkldnn(), matrix, bias).to_dense()
    return functional.linear(rows, matrix, bias)


class PatchLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self.weight, self.bias)


def in_parts(layer: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Without gradients, so that a large slide needs room for little more than the result."""
    result = rows.new_empty((len(rows), layer(rows[:1].float()).shape[1]), dtype=torch.float32)
    for part, room in zip(rows.split(_PATCHES_AT_ONCE), result.split(_PATCHES_AT_ONCE), strict=True):
        room.copy_(layer(part.float()))
    return result


class GatedAttention(nn.Module):
    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.v, self.u = PatchLinear(HIDDEN, 256), PatchLinear(HIDDEN, 256)
        self.w = nn.Linear(256, outputs)

    def forward(self, hidden: Tensor) -> Tensor:
        return in_parts(self._scores, hidden) if torch.is_inference_mode_enabled() else self._scores(hidden)

    def _scores(self, hidden: Tensor) -> Tensor:
        return self.w(self.v(hidden).tanh() * self.u(hidden).sigmoid())


class Aggregator(nn.Module, ABC):
    def __init__(self, width: int, classes: int, dropout: float = 0.25) -> None:
        super().__init__()
        self.linear, self.dropout = PatchLinear(width, HIDDEN), nn.Dropout(dropout)
        self.build(classes, dropout)

    def project(self, bag: Tensor) -> Tensor:
        return self.dropout(self.linear(bag).relu_())

    @abstractmethod
    def build(self, classes: int, dropout: float) -> None:
        """Make the layers that follow the projection."""

    @abstractmethod
    def pool(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the patches' scores: one column, or one for each class."""

    def forward(self, bag: Tensor) -> Tensor:
        return self.pool(self.project(bag))[0]

    @torch.inference_mode()
    def explain(self, bag: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and each patch's score for each class."""
        logits, scores = self.pool(in_parts(self.project, bag))
        return logits, scores.expand(-1, len(logits))

    def train_on(self, bag: Tensor, target: int) -> tuple[Tensor, Tensor | None]:
        """The logits, and the loss on single patches if this aggregator has one."""
        return self(bag), None


class Mean(Aggregator):
    def build(self, classes: int, dropout: float) -> None:
        self.first = nn.Linear(HIDDEN, 256)
        self.drop = nn.Dropout(dropout)
        self.last = nn.Linear(256, classes)

    def reduce(self, hidden: Tensor) -> Tensor:
        return hidden.mean(0)

    def pooled(self, bag: Tensor) -> Tensor:
        return self.reduce(self.project(bag))

    def forward(self, bag: Tensor) -> Tensor:
        return self.last(self.drop(self.first(self.pooled(bag)).relu()))

    def pool(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Without attention, a patch's score is its response: h . max(g, 0).

        g is the gradient, at the pooled vector, of a class's logit less the mean of the others'.
        """
        inner = self.first(self.reduce(hidden)).relu()
        rows = self.last.weight
        contrast = rows - (rows.sum(0) - rows) / (len(rows) - 1)
        gradient = (contrast * (inner > 0)) @ self.first.weight
        return self.last(inner), hidden @ gradient.relu().T


class Max(Mean):
    def reduce(self, hidden: Tensor) -> Tensor:
        return hidden.max(0).values

    def pooled(self, bag: Tensor) -> Tensor:
        """The same as `reduce(project(bag))`, but the backward pass touches only the patches that won."""
        if not self.training or len(bag) <= HIDDEN:
            return super().pooled(bag)
        linear, dropout = self.linear, self.dropout
        with torch.no_grad():
            # Dropout can move a maximum only down the ranks, and all but never past the first few.
            ranks = min(len(bag), math.ceil(math.log(1e-7) / math.log(dropout.p)) if dropout.p else 1)
            rows = product(linear.weight, bag).topk(ranks, dim=1).indices
            scale, rank = dropout(torch.ones(rows.shape, device=bag.device)).max(dim=1)
            winners = rows.gather(1, rank[:, None])[:, 0]
        return ((bag[winners] * linear.weight).sum(1) + linear.bias).relu() * scale


class Abmil(Aggregator):
    def build(self, classes: int, dropout: float) -> None:
        self.gate, self.classify = GatedAttention(), nn.Linear(HIDDEN, classes)

    def pool(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        attention = self.gate(hidden).softmax(0)
        return self.classify(attention[:, 0] @ hidden), attention


class ClamSb(Abmil):
    def build(self, classes: int, dropout: float) -> None:
        super().build(classes, dropout)
        self.instance = nn.ModuleList(nn.Linear(HIDDEN, 2) for _ in range(classes))

    def train_on(self, bag: Tensor, target: int) -> tuple[Tensor, Tensor | None]:
        """The most attended patches should show the slide's class and no other; the least, not even that."""
        hidden = self.project(bag)
        logits, attention = self.pool(hidden)
        k = min(8, len(bag) // 2)
        if k == 0:
            return logits, None
        order = attention[:, 0].argsort(descending=True)
        ends = hidden[torch.cat([order[:k], order[-k:]])]
        truth = (torch.arange(2 * k, device=bag.device) < k).long()
        losses = [
            functional.cross_entropy(*((head(ends), truth) if number == target else (head(ends[:k]), truth[k:])))
            for number, head in enumerate(self.instance)
        ]
        return logits, torch.stack(losses).mean()


class Dsmil(Aggregator):
    """The paper's gated variant, which has no critical instance."""

    def build(self, classes: int, dropout: float) -> None:
        self.instance = nn.Linear(HIDDEN, classes)
        self.gate = GatedAttention(classes)
        self.classify = nn.Linear(HIDDEN, classes)

    def pool(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        attention = self.gate(hidden).softmax(0)
        bag_logits = self.classify(attention.T @ hidden).diagonal()
        return (self.instance(hidden).max(0).values + bag_logits) / 2, attention


class DtpTransmil(Aggregator):
    def build(self, classes: int, dropout: float) -> None:
        self.gate = GatedAttention()
        self.token = nn.Parameter(0.02 * torch.randn(1, HIDDEN))
        self.first, self.second = (nn.TransformerEncoderLayer(HIDDEN, 8, 1024, batch_first=True) for _ in range(2))
        self.norm, self.classify = nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, classes)

    @staticmethod
    def kept(patches: int) -> int:
        return min(patches, max(100, min(patches // 4, 2000)))

    def pool(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.gate(hidden)
        top, rows = scores.topk(self.kept(len(hidden)), dim=0)
        return self._attend(hidden[rows[:, 0]] * top.sigmoid()), scores.sigmoid()

    def forward(self, bag: Tensor) -> Tensor:
        """In training, the choice is made without gradients, and only the chosen patches are then redone with them."""
        if not self.training or len(bag) < 4 * self.kept(len(bag)):
            return super().forward(bag)
        with torch.no_grad():
            everything = self.project(bag)
            rows = self.gate(everything)[:, 0].topk(self.kept(len(bag))).indices
            survived = (everything[rows] > 0) / (1 - self.dropout.p)
        hidden = self.linear(bag[rows]) * survived
        return self._attend(hidden * self.gate(hidden).sigmoid())

    def _attend(self, chosen: Tensor) -> Tensor:
        """Only the class token is read, so the second layer is computed for it alone."""
        tokens, last = self.first(torch.cat([self.token, chosen])[None]), self.second
        mixed = last.self_attn(tokens[:, :1], tokens, tokens, need_weights=False)[0]
        token = last.norm1(tokens[0, 0] + last.dropout1(mixed[0, 0]))
        token = last.norm2(token + last.dropout2(last.linear2(last.dropout(last.linear1(token).relu()))))
        return self.classify(self.norm(token))


AGGREGATORS: dict[str, type[Aggregator]] = {
    "mean": Mean,
    "max": Max,
    "abmil": Abmil,
    "clam-sb": ClamSb,
    "dsmil": Dsmil,
    "dtp-transmil": DtpTransmil,
}

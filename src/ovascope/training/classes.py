"""The names of classes: their spellings, and their order."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from ovascope.core.errors import OvascopeError

_SUBTYPES = {
    "HGSC": ("hgsc", "hgsoc", "hgs", "highgradeserous", "seroushighgrade"),
    "EC": ("ec", "enoc", "endometrioid"),
    "CC": ("cc", "ccc", "occc", "ccoc", "clearcell"),
    "LGSC": ("lgsc", "lgsoc", "lgs", "lowgradeserous", "serouslowgrade"),
    "MC": ("mc", "moc", "mucinous"),
}
_PLACEHOLDER = re.compile(
    "|na|nan|nd|null|none|nil|tb[acd]|todo|xx+|value|ref|div0|missing|blank|empty|unk|unknown|unsure|unclear|uncertain|"
    "indeterminate|inconclusive|discrepancy|deferred|excluded?|redacted|"
    "(?:diagnosis|result|review|report)?(?:pending|awaited|awaiting)(?:diagnosis|results?|review|report|ihc)?|"
    "no(?:data|label|value|diagnosis|result)|tobe(?:determined|confirmed|reviewed|decided)|(?:in|under)(?:review|progress)|"
    "(?:un|not|notyet)(?:available|applicable|evaluated|evaluable|reported|known|specified|classified|classifiable|"
    "determined|defined|assigned|assessed|labell?ed|recorded|reviewed|stated|given|provided|done|sure)|"
    "unbekannt|ausstehend|unklar|keineangabe|inconnue?|enattente|desconocid[oa]|pendiente|sconosciuto|onbekend"
)


def plain(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def is_placeholder(cell: str) -> bool:
    """What people and registries write where they have no value."""
    return bool(_PLACEHOLDER.fullmatch(plain(cell)))


def subtype(label: str) -> str | None:
    """The paper's abbreviation, if `label` names one of the five ovarian subtypes."""
    words = re.sub("ovarian|oftheovary|ovary|(adeno)?carcinoma|cancer", "", plain(label))
    return next((name for name, spellings in _SUBTYPES.items() if words in spellings), None)


def tumour_free(label: str) -> bool:
    return re.sub("ovary|ovarian|tissue", "", plain(label)) in ("normal", "benign", "healthy")


def _key(label: str) -> str:
    """Case, spaces and hyphens between words do not make another class; a sign, as in "ER-", does."""
    return re.sub(r"(?<=\w)[\s_\-–]+(?=\w)", "", unicodedata.normalize("NFKC", label).casefold())


def spelled_alike(labels: Sequence[str]) -> list[str]:
    # Other organs have clear cell and mucinous carcinomas too, and keep their own words.
    ovarian = any(subtype(label) in ("HGSC", "LGSC") for label in labels)
    usual: dict[str, str] = {}
    for label, _ in Counter(sorted(labels, reverse=True)).most_common():
        usual.setdefault(_key(label), (ovarian and subtype(label)) or label)
    return [usual[_key(label)] for label in labels]


def order_classes(labels: Sequence[str], first: str | None) -> tuple[str, ...]:
    """The first class leads: the one asked for, else HGSC, else the largest."""
    counts = Counter(sorted(labels))
    if len(counts) < 2:
        raise OvascopeError(f"The table needs two classes or more, and has {', '.join(counts) or 'none'}.")
    if first is None:
        leader = "HGSC" if "HGSC" in counts else counts.most_common(1)[0][0]
    elif matches := [name for name in counts if _key(name) == _key(first) or name == subtype(first)]:
        leader = matches[0]
    else:
        raise OvascopeError(f"The first class {first!r} is not in the table, which has {', '.join(counts)}.")
    order = list(_SUBTYPES)
    rest = sorted(counts.keys() - {leader}, key=lambda n: (order.index(n) if n in order else len(order), n))
    return (leader, *rest)

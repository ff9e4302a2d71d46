"""Which slides are one patient's: told by a table's columns, and by TCGA's slide names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from ovascope.cohort.classes import is_placeholder, plain

NO_PATIENT_COLUMN = "none"

# Headings are matched without case, accents, spaces or punctuation.
_PERSON = (
    "patient(?:s|e|en|in)?|pacient[ea]?|paziente|pacjenta?|pasient|potilas|hasta|beteg|doente|subj(?:ect)?|sujet|"
    "sujeto|soggetto|participante?|proband|donor|person|individual|пациента?|患者|病人|환자"
)
_CASE = "cases?|caso|cas|fall|accession|dossier|症例|病例|病理"
_NUMBER = (
    "u?u?id|ident(?:ifier|ifiant|ificador|ificativo)?|no?|nr|num(?:ber|mer|ero)?|name|nom(?:e|bre)?|naam|"
    "(?:bar)?code|codigo|codice|key|ref|pseudonym|kennung|номер|код|编号|号|番号|姓名|번호"
)
_FILLER = f"(?:{_NUMBER}|submitter|bcr|tcga|anon(?:ymi[sz]ed)?|deid(?:entified)?|hash(?:ed)?|unique|study|de|del|d[ou])"
_RECORD = f"pid|mrn|ipp|nhc|usubjid|(?:pt|pat|nhs|medicalrecord)(?:{_NUMBER})"
_PATIENT_HEADING = re.compile(f"{_FILLER}*(?:{_PERSON}|{_RECORD}){_FILLER}*")
_CASE_HEADING = re.compile(f"{_FILLER}*(?:{_CASE}){_FILLER}*")
# What is said of a patient or a slide, and names neither.
_ATTRIBUTE = re.compile(
    "age|alter|edad|sex|gender|race|ethnicity|(?:sub)?stage|figo|tnm|grade|site|tss|cent(?:er|re)|hospital|institution|"
    "lab|source|country|cohort|dataset|batch|fold|split|scanner|stain|magnification|width|height|size|area|count|"
    "date|years?|months?|days?|time|survival|status|score|organ|type|histology|morphology|diagnosis|icd|"
    "pathologist|notes?|comments?"
)
_DATE_OR_NUMBER = re.compile(r"\d{1,4}([-./])\d\d?\1\d{1,4}.*|[-+<>]?\d*[.,]?\d+( ?(%|[cmµu]m))?")
_USUAL_MOST_SLIDES = 5  # of one patient
_FEWEST_PATIENTS = 4  # fewer could not fill the folds


def patient_in_name(slide_name: str) -> str | None:
    """The patient that a TCGA slide's name begins with."""
    found = re.search(r"(?<![A-Z0-9])TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}(?![A-Z0-9])", slide_name.upper())
    return found[0] if found else None


def patient_key(cell: str) -> str | None:
    """The same for each way of typing one identifier. Spreadsheets drop zeros from some cells and not from others."""
    if is_placeholder(cell):
        return None
    text = re.sub(r"^(\d+)[.,]0$", r"\1", _without_accents(cell).casefold())
    return "-".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", text))


def names_patient(heading: str) -> bool:
    return bool(_PATIENT_HEADING.fullmatch(plain(_without_accents(heading))))


def names_case(heading: str) -> bool:
    """One patient may have several cases."""
    return bool(_CASE_HEADING.fullmatch(plain(_without_accents(heading))))


def count_values(cells: Sequence[str]) -> int:
    return len(set(map(patient_key, cells)) - {None})


def too_few_to_be_patients(cells: Sequence[str]) -> bool:
    """Such as a "case" column of yes and no."""
    return count_values(cells) < _FEWEST_PATIENTS and len(cells) >= _FEWEST_PATIENTS**2


def might_be_patient(heading: str, cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether a column of unknown meaning joins slides as patients would."""
    by_value = defaultdict(list)
    for cell, label in zip(cells, labels, strict=True):
        if key := patient_key(cell):
            by_value[key].append(label)
    groups = list(by_value.values())
    slides = sum(map(len, groups))
    if not _FEWEST_PATIENTS <= len(groups) < slides:
        return False
    words = _words(heading)
    numbered = any(re.fullmatch(_NUMBER, word) for word in words)
    personal = any(re.fullmatch(f"{_PERSON}|{_CASE}|{_RECORD}", word) for word in words)
    if numbered and personal:
        return True
    if any(map(_ATTRIBUTE.fullmatch, words)):
        # A "hospital number" is a patient's in Britain, and a hospital's elsewhere.
        return numbered and slides <= _USUAL_MOST_SLIDES * len(groups) and _share_labels(groups)
    if 2 * len(groups) > slides and _are_names(cells):
        return True
    small_groups = len(groups) ** 2 >= slides
    coded = sum(map(_is_code, cells)) > slides / 2
    return (small_groups and (numbered or coded)) or _share_labels(groups)


def _are_names(cells: Sequence[str]) -> bool:
    """Text, or whole numbers that run on with hardly a gap, as measurements do not."""
    values = {cell for cell in cells if not is_placeholder(cell)}
    if all(value.isdecimal() for value in values):
        numbers = {int(value) for value in values}
        return max(numbers) - min(numbers) < 1.1 * len(numbers)
    return sum(bool(_DATE_OR_NUMBER.fullmatch(value)) for value in values) < len(values) / 2


def _is_code(cell: str) -> bool:
    """Such as P017, 21-4410 or 8841207; not a measurement, a date or a stage."""
    if cell.isdecimal():
        return len(cell) >= 6
    return not _DATE_OR_NUMBER.fullmatch(cell) and bool(re.search(r"[^\W\d][-_ ]?\d\d|\d[-/]\d{3}", cell))


def _share_labels(groups: Sequence[Sequence[str]]) -> bool:
    """A patient's slides mostly have one label. Slides that share a value by chance do not."""
    from scipy.special import bdtrc

    counts = Counter(label for group in groups for label in group)
    if len(groups) < 2 * len(counts):  # the label again, in other words
        return False
    chance = sum((count / counts.total()) ** 2 for count in counts.values())
    agree = [label == group[0] for group in groups for label in group[1:]]
    return bool(sum(agree) >= 0.75 * len(agree) and bdtrc(sum(agree) - 1, len(agree), chance) < 0.02)


def merge_patients(slides: Sequence[str], columns: Mapping[str, Sequence[str]]) -> list[str | None]:
    """Each slide's patient. Slides that share a value in any column, or a patient in their names, share one."""
    names, keys = [], []
    for number, slide in enumerate(slides):
        cells = {heading: column[number] for heading, column in columns.items() if patient_key(column[number])}
        own: list[Hashable] = [(heading, patient_key(cell)) for heading, cell in cells.items()]
        own += filter(None, map(patient_in_name, [slide, *cells.values()]))
        keys.append(own)
        names.append(next(iter(cells.values()), patient_in_name(slide)))
    return [names[first] for first in linked(keys)]


def linked(keys: Sequence[Iterable[Hashable]]) -> list[int]:
    """For each item, the first item that a chain of shared keys leads to."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(range(len(keys)))
    owners: dict[Hashable, int] = {}
    for number, own in enumerate(keys):
        for key in own:
            sets.merge(owners.setdefault(key, number), number)
    firsts: dict[int, int] = {}
    return [firsts.setdefault(sets[number], number) for number in range(len(keys))]


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _without_accents(heading))
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def _without_accents(text: str) -> str:
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return unicodedata.normalize("NFC", "".join(letters))

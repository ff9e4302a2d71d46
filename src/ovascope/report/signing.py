"""Signing a report off, and telling whether anything has changed since."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ovascope.annotations.geojson import to_feature
from ovascope.annotations.regions import Annotations
from ovascope.core.digests import digest_of
from ovascope.core.errors import OvascopeError
from ovascope.core.files import write_bytes
from ovascope.core.progress import Job, Progress
from ovascope.models.model import Model
from ovascope.report.case_report import CaseReport
from ovascope.report.export import ENDINGS, Report, file_name, protect_reports, render
from ovascope.report.outline_key import class_of
from ovascope.workspace.remarks import Remarks, SavedCase, remarks_in, saved_case_remarks
from ovascope.workspace.saved_work import stored_annotations
from ovascope.workspace.sign_offs import Signature, SignOff, freeze
from ovascope.workspace.store import Workspace
from ovascope.workspace.workup import saved_workup

Basis: TypeAlias = dict[str, str]  # a digest of each thing that goes into a report; a key's first word names it


class Subject(NamedTuple):
    """What is signed: a case with its slides, or one slide that is in none."""

    fingerprints: tuple[str, ...]
    case: SavedCase | None = None

    @property
    def key(self) -> str:
        return self.case.key if self.case else self.fingerprints[0]

    def remarks(self, workspace: Workspace) -> Remarks:
        if self.case:
            return saved_case_remarks(self.fingerprints, workspace)
        return remarks_in(workspace.facts(self.key))


class Signed(NamedTuple):
    sign_off: SignOff
    report: Report
    warnings: list[str]


def basis_of(subject: Subject, model: Model | None, workspace: Workspace) -> Basis:
    slides = workspace.facts_of(sorted(subject.fingerprints))
    remarks = [subject.remarks(workspace), *map(remarks_in, slides.values())]
    workup = saved_workup(subject.fingerprints, workspace)
    basis = {
        "diagnosis": digest_of([one.diagnosis.strip() for one in remarks]),
        "comment": digest_of([one.comment.strip() for one in remarks]),
        "stains": digest_of(workup.stains),
        "fields": digest_of(workup.fields),
        "scale": digest_of([facts.get("mpp") for facts in slides.values()]),
        "case": digest_of(subject.case, list(slides)),
    }
    basis |= {_marks_key(slide): _marks_digest(stored_annotations(slide, workspace)) for slide in slides}
    return basis | ({"model": model.digest} if model else {})


def _marks_key(fingerprint: str) -> str:
    return f"annotations {fingerprint}"


def _marks_digest(annotations: Annotations) -> str:
    """Locking or hiding a mark changes no report."""
    classes = [*map(class_of, annotations), *(ruler.name for ruler in annotations.rulers)]
    shapes = [to_feature(mark)["geometry"] for mark in annotations.marks]
    return digest_of(sorted(map(digest_of, classes, shapes)))


def covers(sign_off: SignOff, fingerprint: str) -> bool:
    """Whether that slide was in the report."""
    return _marks_key(fingerprint) in sign_off.basis


def changes(signed: Mapping[str, Sequence[str]], now: Basis) -> list[str]:
    """The names of what differs from a sign-off's basis."""
    differing = [key.split()[0] for key, digest in now.items() if digest not in signed.get(key, ())]
    return ["case"] if "case" in differing else list(dict.fromkeys(differing))


def signing(subject: Subject, model: Model, report_job: Job[Report], author: str, workspace: Workspace) -> Job[Signed]:
    """Freeze the report that the job makes, as the subject's next version."""
    before = basis_of(subject, model, workspace)
    report = yield from report_job
    yield Progress("Signing the report")
    if isinstance(report, CaseReport):
        annotations = {slide.fingerprint: slide.exhibit.annotations for slide in report.slides.values()}
        failures = report.failures
        if not report.slides:
            raise OvascopeError(f"The case was not signed, since no slide could be analysed. {failures[0]}")
    else:
        annotations, failures = {subject.key: report.result.annotations}, []
    basis = {key: [digest] for key, digest in before.items()}
    for slide, marks in annotations.items():  # those of a file beside the slide are stored only once it is opened
        basis[_marks_key(slide)].append(_marks_digest(marks))
    if changed := changes(basis, basis_of(subject, model, workspace)):
        raise OvascopeError(f"The report was not signed, since its {changed[0]} changed meanwhile. Sign it again.")
    warnings = list(failures)

    def files(signature: Signature) -> dict[str, bytes]:
        rendered = render(report, ENDINGS, signature)
        warnings.extend(rendered.warnings)
        stem = f"{file_name(report.name)}-v{signature.version}"
        return {stem + ending: content for ending, content in rendered.contents.items()}

    return Signed(freeze(subject.key, workspace, author, basis, files), report, warnings)


def copy_signed(sign_off: SignOff, path: Path) -> None:
    """Its three files, under this name."""
    contents = {path.with_suffix(ending): sign_off.read(ending)[1] for ending in ENDINGS}
    new = {file: content for file, content in contents.items() if not (file.is_file() and file.read_bytes() == content)}
    protect_reports(list(new))
    for file, content in new.items():
        write_bytes(file, content)

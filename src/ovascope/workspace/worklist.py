"""A folder of slides, with what is known of each."""

from dataclasses import dataclass
from pathlib import Path

from ovascope.core.errors import explain
from ovascope.core.progress import Job, Progress
from ovascope.slides.opening import list_slides, open_slide, slide_name


@dataclass(frozen=True)
class Entry:
    path: Path
    fingerprint: str | None = None  # None if the slide cannot be opened
    problem: str | None = None

    @property
    def name(self) -> str:
        return slide_name(self.path)


def read_worklist(folder: Path) -> Job[list[Entry]]:
    paths, entries = list_slides([folder]), []
    for done, path in enumerate(paths):
        yield Progress("Listing the slides", done, len(paths))
        try:
            with open_slide(path) as slide:
                entries.append(Entry(path, slide.fingerprint))
        except Exception as error:  # one bad slide must not hide the others
            entries.append(Entry(path, problem=explain(error)))
    return entries

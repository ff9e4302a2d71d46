"""The user's annotations, diagnoses and settings, in one SQLite file.

Each change is one small transaction, so a kill loses nothing and two windows never undo each other's work.
"""

import json
import math
import sqlite3
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ovascope.annotations.geojson import parse_geojson, to_feature
from ovascope.annotations.regions import Region, only_flagged
from ovascope.core.errors import OvascopeError, refuse_newer
from ovascope.core.folders import data_folder
from ovascope.workspace.traces import Trace, trace_of

# Every version has the same tables. 1 had no starred classes or traces of removed regions. 2 had no cases, and kept
# the worklist's label apart from the diagnosis.
FORMAT_VERSION = 3
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS regions (slide TEXT, id TEXT, feature TEXT, source TEXT, PRIMARY KEY (slide, id));
CREATE TABLE IF NOT EXISTS facts (slide TEXT, key TEXT, value TEXT, PRIMARY KEY (slide, key));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
SETTINGS = ""  # in place of a slide's fingerprint, for facts that belong to no slide
_REMOVED = " removed"  # after a slide's fingerprint, for the traces of its removed regions


@dataclass(frozen=True)
class Workspace:
    """Slides are known by their fingerprints, so they may be moved or renamed."""

    path: Path = field(default_factory=lambda: data_folder() / "workspace.sqlite")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=10)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                refuse_newer(self.path, version, FORMAT_VERSION)
                if version == 0:
                    database.executescript(_TABLES)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise OvascopeError(f"Your saved work in {self.path} cannot be read or written: {error}.") from error

    def _select(self, query: str, *values: str) -> list[Any]:
        if not self.path.exists():  # reading must leave no trace, and must work in a read-only home
            return []
        with self._transaction() as database:
            return database.execute(query, values).fetchall()

    def regions(self, slide: str) -> dict[Region, str | None]:
        """Each region, with the name of the file that it came from if it has not been edited since."""
        rows = self._select("SELECT id, feature, source FROM regions WHERE slide = ? ORDER BY rowid", slide)
        return {replace(_parsed(feature), id=name): source for name, feature, source in rows}

    def change(
        self,
        slide: str,
        before: Sequence[Region],
        after: Sequence[Region],
        source: str | None = None,
        facts: dict[str, Any] | None = None,
    ) -> None:
        """Write only what differs between `before` and `after`. Without a `source` file, it is the user's edit."""
        kept, old = set(after), set(before)
        gone = [region for region in before if region not in kept]
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")  # no other window may write between a region's reading and its removal
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            sources = {region.id: _remove(database, slide, region) for region in gone}
            flagged = only_flagged(gone, after) if source is None else set()  # they go on following their file
            if source is None:
                traces = {repr(tuple(trace)): trace for trace in (trace_of(r) for r in gone if r.id not in flagged)}
                database.executemany("REPLACE INTO facts VALUES (?, ?, ?)", _rows(slide + _REMOVED, traces))
            added = {r: sources[r.id] if r.id in flagged else source for r in after if r not in old}
            new = [(slide, region.id, json.dumps(to_feature(region)), file) for region, file in added.items()]
            database.executemany("REPLACE INTO regions VALUES (?, ?, ?, ?)", new)
            database.executemany("REPLACE INTO facts VALUES (?, ?, ?)", _rows(slide, facts or {}))

    def removed(self, slide: str) -> list[Trace]:
        """The regions that the user has deleted, and the earlier versions of those that the user has edited."""
        return [Trace(*trace) for trace in self.facts(slide + _REMOVED).values()]

    def facts(self, slide: str = SETTINGS) -> dict[str, Any]:
        return {
            key: json.loads(value) for key, value in self._select("SELECT key, value FROM facts WHERE slide = ?", slide)
        }

    def note(self, slide: str, **facts: Any) -> None:
        self.note_many({slide: facts})

    def facts_of(self, slides: Iterable[str]) -> dict[str, dict[str, Any]]:
        """`facts` for thousands of slides at once."""
        found: dict[str, dict[str, Any]] = {slide: {} for slide in slides}
        query = "SELECT slide, key, value FROM facts WHERE slide IN (SELECT value FROM json_each(?))"
        for slide, key, value in self._select(query, json.dumps(list(found))):
            found[slide][key] = json.loads(value)
        return found

    def cases_with(self, slide: str) -> list[str]:
        """The keys of the cases that list this slide. A case that has ended still lists its last slides."""
        query = "SELECT slide FROM facts WHERE key = 'slides' AND instr(value, ?) ORDER BY rowid"
        return [key for (key,) in self._select(query, json.dumps(slide))]

    def note_many(self, facts: Mapping[str, Mapping[str, Any]]) -> None:
        """`facts` are by slide. All are written, or none."""
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            rows = [row for slide, its in facts.items() for row in _rows(slide, its)]
            database.executemany("REPLACE INTO facts VALUES (?, ?, ?)", rows)


def _remove(database: sqlite3.Connection, slide: str, region: Region) -> str | None:
    """Returns the file that it followed."""
    place = (slide, region.id)
    stored = database.execute("SELECT feature, source FROM regions WHERE slide = ? AND id = ?", place).fetchall()
    database.execute("DELETE FROM regions WHERE slide = ? AND id = ?", place)
    for feature, source in stored:
        if _same(_parsed(feature), region):
            return str(source) if source else None
        # Another window has edited it: that version stays too.
        database.execute("INSERT INTO regions VALUES (?, ?, ?, NULL)", (slide, str(uuid.uuid4()), feature))
    return None


def _rows(slide: str, facts: Mapping[str, Any]) -> Iterable[tuple[str, str, str]]:
    return [(slide, key, json.dumps(value)) for key, value in facts.items()]


def _parsed(feature: str) -> Region:
    return next(parse_geojson(json.loads(feature), Counter()))


def _same(first: Region, second: Region) -> bool:
    return (
        first.label == second.label
        and math.isclose(first.shape.area, second.shape.area)
        and first.shape.centroid.equals_exact(second.shape.centroid, 1e-4)
    )

"""Naming files and settings by their content."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ovascope.core.errors import OvascopeError
from ovascope.core.files import printable, write_bytes
from ovascope.core.folders import cache_folder
from ovascope.core.progress import Job, Progress

_BLOCK = 16 << 20
_SAMPLES, _SAMPLE = 32, 64 << 10


def digest_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _memo(path: Path) -> Path:
    stat = path.stat()
    return cache_folder("digests") / digest_of(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def is_quick_to_digest(path: Path) -> bool:
    return path.stat().st_size <= _BLOCK or _memo(path).is_file()


def file_digest(path: Path) -> Job[str]:
    """The SHA-256 of a file. That of a large file is remembered until the file changes."""
    memo, size = _memo(path), path.stat().st_size
    if memo.is_file() and len(known := memo.read_text("ascii", "ignore")) == 64:
        return known
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            digest.update(block)
            yield Progress(f"Checking {printable(path.name)}", file.tell(), size)
    if size > _BLOCK:
        with suppress(OvascopeError):  # a read-only cache is still of use
            write_bytes(memo, digest.hexdigest().encode())
    return digest.hexdigest()


def sampled_digest(path: Path) -> str:
    """A digest of a file's size and of pieces spread through it: at once, even over a network."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for piece in range(_SAMPLES):
            file.seek(max(size - _SAMPLE, 0) * piece // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE))
    return digest.hexdigest()

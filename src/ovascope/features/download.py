"""Downloading a file into Hugging Face's cache, going on from wherever an earlier try stopped.

huggingface_hub starts each download afresh. So the bytes are fetched here, and it only files the result.
"""

import re
import threading
from concurrent.futures import CancelledError, Future, wait
from pathlib import Path

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

from ovascope.core.progress import Job, Progress


def download(repository: str, file: str, revision: str | None, step: str) -> Job[Path]:
    """Raises whatever the network or the disk raised."""
    transfer = _Transfer(repository, file, revision)
    threading.Thread(target=transfer.run, daemon=True).start()  # a daemon, so that Cancel need not wait for it
    try:
        while not wait([transfer.outcome], timeout=0.2).done:
            if transfer.received:  # what an earlier try fetched must be in the first report, or it counts as speed
                yield Progress(step, transfer.received / 1e6, transfer.size / 1e6)
            else:
                yield Progress(f"Connecting to {repository}")
    finally:
        transfer.unwanted.set()
    return transfer.outcome.result()


class _Transfer:
    def __init__(self, repository: str, file: str, revision: str | None) -> None:
        self.repository, self.file, self.revision = repository, file, revision
        self.received = self.size = 0  # bytes
        self.outcome: Future[Path] = Future()
        self.unwanted = threading.Event()

    def run(self) -> None:
        try:
            self.outcome.set_result(self._fetch())
        except Exception as error:  # handed to the waiting thread, which names the cause
            self.outcome.set_exception(error)

    def _fetch(self) -> Path:
        facts = hub.get_hf_file_metadata(hub.hf_hub_url(self.repository, self.file, revision=self.revision))
        if not (facts.size and facts.etag and re.fullmatch(r"[\w-]+", facts.etag)):
            raise ValueError("the server does not describe the file")
        self.size = facts.size
        cache = Path(hub.constants.HF_HUB_CACHE)
        folder = repo_folder_name(repo_id=self.repository, repo_type="model")
        blob = cache / folder / "blobs" / facts.etag
        with FileLock(cache / ".locks" / folder / f"{facts.etag}.lock"):  # the one that huggingface_hub takes
            if not blob.exists():
                self._complete(blob, hub.hf_hub_url(self.repository, self.file, revision=facts.commit_hash))
        path = Path(hub.hf_hub_download(self.repository, self.file, revision=self.revision))
        if not path.is_symlink():  # Windows may allow no links, and has then made a copy
            blob.unlink(missing_ok=True)
        return path

    def _complete(self, blob: Path, url: str) -> None:
        blob.parent.mkdir(parents=True, exist_ok=True)
        for abandoned in blob.parent.glob(f"{blob.name}.*.incomplete"):  # by huggingface_hub's own downloads
            abandoned.unlink()
        part = blob.with_name(f"{blob.name}.incomplete")
        self.received = part.stat().st_size if part.exists() else 0
        while self.received < self.size:
            before = self.received
            try:
                self._append(part, url)
            except OSError:  # the disk's; the network's errors are not of this kind
                raise
            except Exception:  # a connection that broke after bringing something is worth another try
                if self.received <= before or self.unwanted.is_set():
                    raise
            if self.received == before:
                break
        if self.received != self.size:
            part.unlink()
            raise ValueError("the file has another size than the server stated")
        part.replace(blob)

    def _append(self, part: Path, url: str) -> None:
        headers = build_hf_headers() | {"Range": f"bytes={self.received}-", "Accept-Encoding": "identity"}
        timeout = hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
        with hub.get_session().stream("GET", url, headers=headers, timeout=timeout, follow_redirects=True) as reply:
            hf_raise_for_status(reply)
            resumed = reply.status_code == 206  # any other reply holds the whole file
            with part.open("ab" if resumed else "wb") as stream:
                self.received = stream.tell()
                for chunk in reply.iter_bytes():
                    if self.unwanted.is_set():
                        raise CancelledError
                    stream.write(chunk)
                    stream.flush()
                    self.received = stream.tell()

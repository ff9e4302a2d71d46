"""Getting an extractor's weights, from a stand-in for Hugging Face on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest

from ovascope import OvascopeError
from ovascope.core.progress import finish
from ovascope.features.extractors import EXTRACTORS
from ovascope.features.weights import download_notice, find_weights, local_weights

CONTENT = np.random.default_rng(0).bytes(300_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
ROW = EXTRACTORS["ctranspath"].model_copy(update={"sha256": SHA256})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`breaks` has the number of bytes after which each of the next replies breaks off, or stalls until `go`."""
    state = SimpleNamespace(breaks=[], starts=[], ranges=True, status=200, stall=False, go=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, length):
            self.send_response(status)
            for name, value in {"ETag": f'"{SHA256}"', "X-Repo-Commit": "a" * 40, "Content-Length": length}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_HEAD(self):
            self.answer(state.status, len(CONTENT))

        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if state.ranges else 0
            state.starts.append(start)
            body = CONTENT[start:]
            self.answer(206 if state.ranges else 200, len(body))
            sent = state.breaks.pop(0) if state.breaks else len(body)
            self.wfile.write(body[:sent])
            if state.stall and state.go.wait(30):
                self.wfile.write(body[sent:])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address, state.cache = f"http://127.0.0.1:{server.server_port}", tmp_path / "hub"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(state.cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        yield state
        state.go.set()
        server.shutdown()


def assert_whole(hub):
    assert finish(find_weights(ROW)).path.read_bytes() == CONTENT
    assert local_weights(ROW).read_bytes() == CONTENT and not list(hub.cache.rglob("*.incomplete"))


def test_a_connection_that_breaks_goes_on_where_it_was(hub):
    hub.breaks = [100_000, 50_000]
    assert_whole(hub)
    assert hub.starts == [0, 100_000, 150_000]


@pytest.mark.parametrize(("ranges", "start"), [(True, 100_000), (False, 0)])
def test_the_next_run_finishes_a_failed_download(hub, ranges, start):
    hub.breaks, hub.ranges = [100_000, 0], ranges
    with pytest.raises(OvascopeError, match="could not be downloaded"):
        finish(find_weights(ROW))
    (part,) = hub.cache.rglob("*.incomplete")
    part.with_name(f"{SHA256}.0123abcd.incomplete").write_text("left by another program")
    assert local_weights(ROW) is None
    assert_whole(hub)
    assert hub.starts[-1] == start


def test_cancel_stops_the_download_and_keeps_its_bytes_for_the_next(hub):
    hub.breaks, hub.stall = [100_000], True
    job = find_weights(ROW)
    assert next(progress for progress in job if progress.done == 0.1).total == 0.3
    job.close()
    hub.go.set()
    assert_whole(hub)
    assert hub.starts == [0, 100_000]


def test_a_gated_model_says_how_to_get_it(hub, ovascope, slide, tmp_path):
    hub.status = 401
    run = ovascope("extract", slide, "--extractor", "MahmoodLab/UNI", "--out", tmp_path / "out")
    assert run.status == 1 and not (tmp_path / "out").exists()
    assert all(
        words in run.err for words in ("1214 MB", "CC-BY-NC-ND", "huggingface.co/MahmoodLab/UNI", "--weights FILE")
    )


def test_a_mirrors_other_file_serves_only_the_models_that_were_trained_on_it(hub):
    with pytest.raises(OvascopeError, match=r"not 7c998680060c.*--weights FILE"):
        finish(find_weights(EXTRACTORS["ctranspath"]))
    assert download_notice(EXTRACTORS["ctranspath"], SHA256) is None
    assert finish(find_weights(EXTRACTORS["ctranspath"], needed=SHA256)).sha256 == SHA256
    with pytest.raises(OvascopeError, match="its own ctranspath weights"):
        finish(find_weights(EXTRACTORS["ctranspath"], needed="0" * 64))


@pytest.mark.parametrize(("pinned", "remembered"), [(SHA256, True), (None, True), ("0" * 64, False)])
def test_a_given_file_is_remembered_unless_it_is_known_not_to_be_the_published_one(hub, tmp_path, pinned, remembered):
    row, file = ROW.model_copy(update={"sha256": pinned}), tmp_path / "given.pth"
    file.write_bytes(CONTENT)
    finish(find_weights(row, file))
    assert (local_weights(row) == file) == remembered and local_weights(row, SHA256) == file


def test_every_extractor_of_ours_has_a_pinned_digest():
    assert [row.name for row in EXTRACTORS.values() if len(row.sha256 or "") != 64] == []

"""Downloads, from a server on the loopback address."""

import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.tape_layout import write_lmdb
from evenfeed.datamodules import LanguageModelingDataModule, StabilityDataModule
from evenfeed.errors import DataError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body, length = self.server.replies.pop(0)
        self.server.paths.append(self.path)
        self.send_response(status)
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.paths = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/tape"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def archive(tmp_path, name, extra=None):
    for split in ("train", "valid"):
        record = {"primary": "MKV" + split[0], "stability_score": [1.0]}
        write_lmdb(tmp_path / f"source/{name}_{split}.lmdb", [record])
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.add(tmp_path / "source", name)
        if extra:
            tar.addfile(tarfile.TarInfo(extra))
    return packed.getvalue()


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_a_refusal_or_half_a_file_leaves_nothing_and_a_retry_works(server, tmp_path):
    whole, root = archive(tmp_path, "pfam"), tmp_path / "root"
    half = whole[: len(whole) // 2]
    server.replies += [(403, b"", 0), (200, half, len(whole)), (200, half, 0), (200, whole, 0)]
    options = {"root": root, "download": True, "download_url": server.url}
    for _ in range(3):
        with pytest.raises(DataError) as refusal:
            LanguageModelingDataModule(**options).prepare_data()
        for part in (f"{server.url}/pfam.tar.gz", str(root / "pfam.tar.gz"), "data.train"):
            assert part in str(refusal.value)
        assert visible(root) == []
    for _ in range(2):
        data = LanguageModelingDataModule(**options)
        assert len(data.datasets("train")["train"]) == 1
    assert server.paths == ["/tape/pfam.tar.gz"] * 4
    assert visible(root) == ["pfam"]


def test_the_checksum_is_the_published_one_unless_another_is_given(server, tmp_path):
    body = archive(tmp_path, "stability")
    server.replies += [(200, body, len(body))] * 2
    options = {"download": True, "download_url": server.url, "cache_dir": tmp_path / "cache"}
    with pytest.raises(DataError, match="aa1e06eb5a59e0ecdae581e9ea029675"):
        StabilityDataModule(**options).prepare_data()
    checksum = f"sha256:{hashlib.sha256(body).hexdigest()}"
    data = StabilityDataModule(download_checksum=checksum, **options)
    assert next(iter(data.val_dataloader()))["targets"].tolist() == [[1.0]]
    assert not data.uses_sample


def test_a_copy_put_there_by_hand_is_checked_used_and_kept(server, tmp_path):
    body, root = archive(tmp_path, "stability"), tmp_path / "root"
    root.mkdir()
    (root / "stability.tar.gz").write_bytes(body)
    options = {"root": root, "download": True, "download_url": server.url}
    with pytest.raises(DataError, match="its checksum is"):
        StabilityDataModule(**options).prepare_data()
    checksum = f"md5:{hashlib.md5(body).hexdigest()}"
    StabilityDataModule(download_checksum=checksum, **options).prepare_data()
    assert (visible(root), server.paths) == (["stability", "stability.tar.gz"], [])


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    server.replies.append((200, archive(tmp_path, "pfam", extra="../outside"), 0))
    data = LanguageModelingDataModule(
        root=tmp_path / "root", download=True, download_url=server.url
    )
    with pytest.raises(DataError, match="outside"):
        data.prepare_data()
    assert visible(tmp_path / "root") == []

import multiprocessing
import os
import pickle
import resource
import shutil
import signal
import time

import numpy as np
import pytest

from evenfeed.datamodules.storage.store import cached_store
from evenfeed.errors import DataError


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "data" / "words.txt"
    path.parent.mkdir()
    path.write_text("one two three")
    return path


def word_store(source, *, midway=lambda: None, **options):
    def pack(writer):
        words = source.read_text().split()
        writer.add_text("words", words[:1])
        midway()
        writer.add_text("words", words[1:])
        writer.add("filler", np.zeros((len(words), 5000)))

    cache = source.parents[1] / "cache"
    return cached_store("words", sources=[source], options=options, pack=pack, cache_dir=cache)


def in_processes(work, count=1):
    processes = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def folders(source):
    return [path.name for path in (source.parents[1] / "cache").iterdir() if path.is_dir()]


def test_a_store_is_packed_once_and_pickles_as_its_path(source):
    word_store(source)
    pickled = pickle.dumps(word_store(source, midway=pytest.fail))
    assert len(pickled) < 500
    assert [pickle.loads(pickled).text("words", at) for at in range(3)] == ["one", "two", "three"]
    assert list(source.parent.iterdir()) == [source]


def test_other_options_or_an_edit_that_keeps_size_and_date_pack_again(source):
    first, status = word_store(source), source.stat()
    assert word_store(source, case="upper").folder != first.folder
    time.sleep(0.02)  # file times are as coarse as the kernel's tick
    source.write_text("uno two three")
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert word_store(source).text("words", 0) == "uno"
    assert word_store(source).fingerprint != first.fingerprint


def test_the_fingerprint_ignores_paths_and_times(source):
    copy = shutil.copy(source, source.with_name("copy.txt"))
    assert word_store(copy).fingerprint == word_store(source).fingerprint


def test_a_killed_pack_does_not_count_as_done(source):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    assert in_processes(lambda: word_store(source, midway=die)) == [-signal.SIGKILL]
    assert word_store(source).text("words", 2) == "three"
    assert len(folders(source)) == 1


def test_a_write_that_finds_no_room_leaves_nothing(source):
    def pack_under_a_quota():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        with pytest.raises(DataError, match="Free some space"):
            word_store(source)

    assert in_processes(pack_under_a_quota) == [0]
    assert folders(source) == []


def test_processes_that_pack_at_once_give_one_store(source, tmp_path):
    def sign():
        (tmp_path / f"packed-by-{os.getpid()}").touch()
        time.sleep(0.3)

    assert in_processes(lambda: word_store(source, midway=sign), count=4) == [0] * 4
    assert len(list(tmp_path.glob("packed-by-*"))) == len(folders(source)) == 1


def test_a_damaged_store_says_how_to_rebuild_it(source):
    os.truncate(word_store(source).folder / "filler.bin", 10)
    with pytest.raises(DataError, match="Delete that folder"):
        word_store(source)

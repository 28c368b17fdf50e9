import json
import os
import shutil
import threading

import pytest

from aram_integrations import InputError, ModelError
from aram_integrations.errors import ARAMWarning
from aram_integrations.retrieval import folder, open_folder
from aram_integrations.retrieval.chunks import split_text
from aram_integrations.retrieval.embedding import DEFAULT_MODEL, Embedder
from tests.retrieval.helpers import EELS, FERRY, KILN, pdf, snapshot, write


@pytest.fixture
def docs(tmp_path):
    return write(tmp_path / "docs", {"kiln.md": KILN, "more/guide.pdf": pdf(EELS, FERRY)})


@pytest.fixture
def added(monkeypatch):
    """The texts that were embedded and stored."""
    texts, add = [], folder._Index._add

    def record(index, passages):
        texts.extend(passage.text for passage in passages)
        add(index, passages)

    monkeypatch.setattr(folder._Index, "_add", record)
    return texts


def everything(docs):
    with open_folder(docs) as store:
        return sorted(passage.text for passage in store.search("anything", 100))


def test_the_nearest_passage_comes_first_and_the_folder_is_untouched(docs):
    before = snapshot(docs)
    with open_folder(docs) as store:
        [ferry] = store.search("Where does the boat depart?", 1)
        assert store.search("Who made the oven?", 2)[0].metadata == {"source": "kiln.md"}
    assert (ferry.text, ferry.metadata) == (FERRY, {"source": "more/guide.pdf", "page": 2})
    assert snapshot(docs) == before


def test_only_changes_are_embedded_and_nothing_stale_is_found(docs, added):
    assert everything(docs) == everything(docs) == sorted(added) == sorted([KILN, FERRY, EELS])
    added.clear()
    edited, times = KILN.replace("Ada", "Eva"), (docs / "kiln.md").stat()
    write(docs, {"kiln.md": edited})
    os.utime(docs / "kiln.md", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert everything(docs) == sorted([edited, FERRY, EELS])
    shutil.rmtree(docs / "more")
    assert everything(docs) == added == [edited]


def test_what_cannot_be_read_is_named_on_every_run_and_its_old_text_goes(docs):
    everything(docs)
    write(docs, {"more/guide.pdf": b"damaged", "scan.pdf": pdf(EELS, "")})
    for _ in range(2):
        with pytest.warns(ARAMWarning) as caught:
            assert everything(docs) == sorted([KILN, EELS])
        skipped = [str(item.message).partition(":")[0] for item in caught]
        assert skipped == ["Skipped more/guide.pdf", "Skipped page 2 of scan.pdf"]


def test_a_folder_with_nothing_readable_is_refused(tmp_path):
    with pytest.warns(ARAMWarning), pytest.raises(InputError, match="None of the files"):
        open_folder(write(tmp_path / "docs", {"a.pdf": "damaged"}))


def test_an_interrupted_run_keeps_its_whole_files_and_redoes_the_rest(docs, added, monkeypatch):
    def interrupt(done, total):
        if len(added) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(folder, "_BATCH", 1)
    with pytest.raises(KeyboardInterrupt):
        open_folder(docs, progress=interrupt)
    assert everything(docs) == sorted([KILN, FERRY, EELS])
    assert added == [KILN, EELS, EELS, FERRY]


@pytest.mark.parametrize("harm", ["format", "manifest", "database", "model"])
def test_an_index_that_cannot_be_trusted_is_rebuilt(docs, cache, added, monkeypatch, harm):
    expected = everything(docs)
    [manifest] = cache.rglob("manifest.json")
    if harm == "format":
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    elif harm == "manifest":
        manifest.write_text("{")
    elif harm == "database":
        manifest.with_name("chroma.sqlite3").unlink()
    else:
        for name in ("passages", "question"):
            embed = getattr(Embedder, name)
            monkeypatch.setattr(Embedder, name, lambda *given, embed=embed: embed(*given)[:, :100])
    added.clear()
    assert everything(docs) == sorted(added) == expected


def test_two_runs_at_once_index_once(docs, added):
    results = []
    with open_folder(docs):
        other = threading.Thread(target=lambda: results.append(everything(docs)))
        other.start()
    other.join()
    assert results == [sorted(added)]


def test_a_name_that_is_not_unicode_is_indexed(tmp_path):
    assert everything(write(tmp_path / "docs", {os.fsdecode(b"caf\xe9.txt"): KILN})) == [KILN]


def test_no_passage_is_cut_short_by_the_embedding_model():
    embedder = Embedder(DEFAULT_MODEL)
    passages = list(split_text("山川, 1; " * 400, embedder.fits))
    model = embedder._model
    assert max(len(model.tokenizer.encode(text)) for text in passages) <= model.max_seq_length


def test_a_folder_that_holds_no_model_is_refused(docs):
    with pytest.raises(ModelError, match="embedding model"):
        open_folder(docs, str(docs))

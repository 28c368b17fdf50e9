import os
import random
import unicodedata

import pytest

from aram_integrations import InputError
from aram_integrations.errors import ARAMWarning
from aram_integrations.retrieval import documents
from aram_integrations.retrieval.chunks import split_text
from aram_integrations.retrieval.documents import find_documents, read_bytes, read_pages
from tests.retrieval.helpers import FERRY, KILN, pdf, write

TEXT = "The café is Zoë’s.\n\nA cup costs £2 – or €3."


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        ("\n\n" + TEXT.replace("\n", " \t\n\n") + "\n").encode(),
        TEXT.replace(" ", "\xa0").encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
    ],
)
def test_text_reads_the_same_however_it_was_saved(content):
    assert read_pages("a.txt", content) == {None: TEXT}


@pytest.mark.parametrize(
    "text", ["é", "窑建于1868年。", "Печь построила Ада.", "│ ├── ▓▒░ §¶ ★☆ 🙂"]
)
def test_utf8_is_never_taken_for_anything_else(text):
    assert read_pages("a.md", text.encode()) == {None: text}


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_is_read_by_page(password):
    assert read_pages("a.PDF", pdf(KILN, "", FERRY, password=password)) == {
        1: KILN,
        2: "",
        3: FERRY,
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"", "no text"),
        ("a.txt", b" \r\n", "no text"),
        ("a.txt", bytes(range(256)) * 4, "UTF-8"),
        ("a.txt", "Большую печь построила Ада Пенхаллоу.".encode("cp1251"), "UTF-8"),
        ("a.pdf", b"not a PDF", "not a readable PDF"),
        ("a.pdf", pdf(KILN)[:200], "not a readable PDF"),
        ("a.pdf", pdf(""), "OCR"),
        ("a.pdf", pdf(KILN, password="secret"), "password"),
    ],
    ids=range(8),
)
def test_an_unreadable_file_says_why(name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_pages(name, content)


def test_a_pipe_a_broken_link_and_a_huge_file_are_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 10)
    os.mkfifo(tmp_path / "pipe.txt")
    (tmp_path / "link.txt").symlink_to("nowhere")
    write(tmp_path, {"huge.txt": KILN})
    for name, cause in {"pipe.txt": "ordinary", "link.txt": "link", "huge.txt": "split"}.items():
        with pytest.raises(InputError, match=cause):
            read_bytes(tmp_path / name)


def test_nested_and_linked_documents_are_found_and_other_files_named(tmp_path):
    names = ["A.TXT", "b/c/d.Md", "e.pdf", "f.docx", ".hidden.md", ".git/g.txt"]
    root = write(tmp_path / "docs", dict.fromkeys(names, KILN))
    (root / "b/loop").symlink_to(root)
    (root / "linked").symlink_to(write(tmp_path / "elsewhere", {"h.txt": KILN}))
    with pytest.warns(ARAMWarning, match=r"Skipped f\.docx: only text"):
        assert list(find_documents(root)) == ["A.TXT", "e.pdf", "b/c/d.Md", "linked/h.txt"]
    assert find_documents(root / "A.TXT") == {"A.TXT": root / "A.TXT"}


def test_a_missing_or_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        find_documents(tmp_path / "nowhere")
    with pytest.raises(InputError, match="holds no text"):
        find_documents(tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_passages_fit_and_lose_nothing(seed):
    rng = random.Random(seed)
    gaps = rng.sample([" ", ". ", "\n", "\n\n", "\n# ", "。", ""], rng.randint(1, 4))
    # No letter comes twice, so each one can be looked for.
    letters = [chr(0x4E00 + number) for number in range(rng.randint(1, 3000))]
    text = "".join(letter + (rng.choice(gaps) if rng.random() < 0.1 else "") for letter in letters)
    limit = rng.choice([40, 300, 5000])
    passages = list(split_text(text, lambda part: len(part) <= limit))
    assert all(passage in text and len(passage) <= limit for passage in passages)
    assert set(letters) <= set("".join(passages))
    assert sum(map(len, passages)) <= 1.5 * len(text)


def test_sentences_stay_whole_and_one_is_repeated_across_a_cut():
    sentences = [f"Pot {number} was fired on day {number}." for number in range(200)]
    first, second, *rest = split_text(" ".join(sentences), lambda part: True)
    assert all(part.startswith("Pot") and part.endswith(".") for part in [first, second, *rest])
    assert first.endswith(second.partition(".")[0] + ".")

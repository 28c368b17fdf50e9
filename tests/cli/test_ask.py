import io
import json
import re
import sys
from pathlib import Path

import chromadb
import pytest

from aram_integrations.cli import main
from aram_integrations.retrieval.embedding import DEFAULT_MODEL, Embedder
from tests.retrieval.conftest import cache  # noqa: F401
from tests.retrieval.helpers import FERRY, KILN, pdf, write

EXAMPLES = Path(__file__).parents[2] / "examples/documents"
QUESTION = "Who built the kiln?"


@pytest.fixture
def model(scripted):
    return scripted(lambda prompt: "Ada" if "Penhallow" in prompt else "unknown")


@pytest.fixture
def ask(capsys, monkeypatch):
    def likelihood(task, prompt):
        """A scripted model has no beliefs about questions, so say which passages explain one."""
        yield from ()
        return 10.0 * task.tokenizer.decode(prompt).count("kiln was built")

    for module in ("support", "conflicts"):
        monkeypatch.setattr(f"aram_integrations.evidence.{module}.question_likelihood", likelihood)

    def run(*words):
        return main(["ask", *map(str, words)]), *capsys.readouterr()

    return run


def test_the_answer_and_its_sources_go_to_stdout_and_the_rest_to_stderr(ask, model, tmp_path):
    docs = write(tmp_path / "docs", {"a/kiln.pdf": pdf(KILN), "ferry.txt": FERRY, "bad.pdf": "x"})
    status, out, err = ask(QUESTION, "--docs", docs, "--model", model)
    assert status == 0
    assert out == (
        f'Ada\n\n    "{KILN}"\n    [1] a/kiln.pdf, page 1\n\n'
        f"Sources:\n[1] a/kiln.pdf, page 1\n    {KILN}\n[2] ferry.txt\n    {FERRY}\n"
    )
    assert "Indexing files" in err
    assert "aram: warning: Skipped bad.pdf" in err
    assert "Indexing" not in ask(QUESTION, "--docs", docs, "--model", model)[2]


def test_json_from_an_existing_store(ask, model, tmp_path):
    with chromadb.PersistentClient(tmp_path / "db") as client:
        client.create_collection("town").add(
            ids=["f", "k"],
            documents=[FERRY, KILN],
            embeddings=Embedder(DEFAULT_MODEL).passages([FERRY, KILN]),
        )
    words = ["--chroma", tmp_path / "db", "--collection", "town", "--passages", 1, "--json"]
    result = json.loads(ask(QUESTION, *words, "--model", model, "--trace")[1])
    assert result["answer"] == "Ada"
    assert result["sources"] == [{"source": "k", "text": KILN, "id": "k", "metadata": {}}]
    assert KILN in result["aram"]["conditional_prompt"]
    assert KILN not in result["aram"]["prior_prompt"]


def test_a_document_cannot_control_the_terminal(ask, scripted, tmp_path):
    docs = write(tmp_path / "docs", {"a\x1b[2J.txt": f"[bold]{KILN} \x1b]0;x\x07"})
    model = scripted(lambda prompt: "A\x1b[2J")
    out = ask(QUESTION, "--docs", docs, "--model", model, "--min-support", 0)[1]
    assert f"[bold]{KILN}" in out
    assert not {"\x1b", "\x07"} & set(out)


def test_a_cut_answer_is_reported(ask, scripted):
    model = scripted(lambda prompt: "a very long answer indeed")
    flags = ["--model", model, "--max-tokens", 2, "--min-support", 0]
    assert "--max-tokens" in ask(QUESTION, "--docs", EXAMPLES, *flags)[2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([" ", "--docs", EXAMPLES], "question is empty"),
        ([QUESTION, "--docs", ""], "is empty"),
        ([QUESTION, "--docs", EXAMPLES, "--where", '{"a": {"$no": 1}}'], "Bad filter"),
        ([QUESTION, "--docs", "nowhere"], "does not exist"),
        ([QUESTION, "--chroma", "nowhere"], "not a Chroma store"),
        ([QUESTION, "--docs", EXAMPLES, "--passages", 0], "at least 1"),
        ([QUESTION, "--docs", EXAMPLES, "--collection", "town"], "goes with --chroma"),
        ([QUESTION, "--docs", EXAMPLES, "--guidance", "arm"], "Did you mean 'aram'"),
    ],
)
def test_bad_input_is_one_line(ask, words, cause):
    status, out, err = ask(*words)
    assert (bool(status), out, err.count("\n")) == (True, "", 1)
    assert cause in err


def test_a_missing_extra_is_named(ask, monkeypatch):
    monkeypatch.setitem(sys.modules, "chromadb", None)
    for name in [name for name in sys.modules if name.startswith("aram_integrations.retrieval")]:
        monkeypatch.delitem(sys.modules, name)
    assert "[chroma]" in ask(QUESTION, "--docs", EXAMPLES)[2]


@pytest.mark.parametrize(
    ("question", "source"),
    [
        (QUESTION, "history.md"),
        ("How tall is the lighthouse?", "lighthouse.md"),
        ("What is the capital of France?", "gazette.md"),
    ],
)
def test_the_examples_retrieve_the_right_document(ask, model, question, source):
    result = json.loads(ask(question, "--docs", EXAMPLES, "--model", model, "--json")[1])
    assert source in [item["source"] for item in result["sources"]]


def test_with_no_question_each_line_is_one(ask, model, tmp_path, monkeypatch):
    docs = write(tmp_path / "docs", {"kiln.md": KILN, "ferry.txt": FERRY})
    lines = f"{QUESTION}\r\n\n{'Why so long? ' * 500}\nWhere is the ferry?"
    monkeypatch.setattr(sys, "stdin", io.StringIO(lines))
    flags = ["--passages", 1, "--json", "--context-window", 1000, "--min-support", 0]
    status, out, err = ask("--docs", docs, "--model", model, *flags)
    assert [json.loads(line).get("answer") for line in out.splitlines()] == ["Ada", None, "unknown"]
    assert (status, err.count("aram: error")) == (1, 1)


def test_an_answer_that_nothing_backs_is_declined_unless_asked_for(ask, scripted, tmp_path):
    docs = write(tmp_path / "docs", {"ferry.txt": FERRY})
    words = [QUESTION, "--docs", docs, "--model", scripted(lambda prompt: "Zed")]
    out = ask(*words)[1]
    assert out.startswith("I don't know.\n\nThe passages do not back an answer")
    assert "Zed" not in out
    assert ask(*words, "--min-support", 0)[1].startswith("Zed\n\nSources:")


def test_files_that_disagree_are_named(ask, scripted, tmp_path):
    other = "# Kiln\n\nThe kiln was built by Tom Reed."
    docs = write(tmp_path / "docs", {"old.md": KILN, "new.md": other})
    model = scripted(lambda p: "Ada" if "Penhallow" in p else "Tom" if "Reed" in p else "Bob")
    words = [QUESTION, "--docs", docs, "--model", model, "--guidance", "rag"]
    rivals = ask(*words)[1].partition("The passages disagree:")[2]
    assert re.search(r"Ada: \[\d\] old.md\n", rivals)
    assert re.search(r"Tom: \[\d\] new.md > Kiln\n", rivals)
    report = json.loads(ask(*words, "--json")[1])["aram"]
    assert {rival["answer"] for rival in report["disagreement"]} == {"Ada", "Tom"}
    assert "memory_answer" not in report
    assert ask(*words, "--no-compare", "--no-cite")[1].startswith("Ada\n\nSources:")

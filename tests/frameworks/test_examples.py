"""The example scripts, on the starter."""

import runpy
from pathlib import Path

import pytest
from llama_index.core import Settings

pytestmark = pytest.mark.starter

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("langchain_chain", ["Ada Penhallow", "template"]),
        ("llama_index_query_engine", ["Ilse Brandvold", "lighthouse.md"]),
        ("agent", ["Called: search", "Ada Penhallow"]),
    ],
)
def test_example(name, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name])
    for setting in ("_llm", "_embed_model", "_prompt_helper"):
        monkeypatch.setattr(Settings, setting, None)
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    printed = capsys.readouterr().out
    assert [text for text in expected if text not in printed] == []
    assert list(tmp_path.glob(".chroma/*/chroma.sqlite3"))

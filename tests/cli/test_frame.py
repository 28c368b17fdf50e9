"""What every command shares: flags, errors, warnings and signals."""

import argparse
import os
import subprocess
import sys
import warnings

import pytest

from aram_integrations import InputError, OptionError
from aram_integrations.cli import COMMANDS, ask, main
from aram_integrations.cli.flags import add_options, read_options
from aram_integrations.options import ContextOptions, DecodingOptions, ModelOptions, Options

GROUPS = (ModelOptions, ContextOptions, DecodingOptions)
ASK = ["ask", "Who?", "--docs", "."]


def parser(**settings):
    result = argparse.ArgumentParser(allow_abbrev=False)
    add_options(result, *GROUPS, **settings)
    return result


def read(*words):
    return read_options(parser().parse_args(words), *GROUPS)


def test_every_option_has_a_flag():
    flags = parser().format_help().replace(",", " ").split()
    assert {f"--{name.replace('_', '-')}" for name in Options.model_fields} <= set(flags)
    assert "--seed" not in parser(skip=["seed"]).format_help()


def test_only_what_was_given_is_read_with_its_type():
    assert read() == {}
    words = "--max-tokens 8 --top_p=.5 --exact --no-drop_tail --stop a b --stop c --seed -1"
    assert read(*words.split(), "--context-delimiters", "((", "))") == {
        "max_tokens": 8,
        "top_p": 0.5,
        "exact": True,
        "drop_tail": False,
        "stop": ["a", "b", "c"],
        "seed": -1,
        "context_delimiters": ("((", "))"),
    }


def test_a_schema_is_json_or_a_file(tmp_path):
    (file := tmp_path / "schema.json").write_text('{"type": "null"}', "utf-16")
    for value in ('{"type": "null"}', str(file)):
        assert read("--json-schema", value) == {"json_schema": {"type": "null"}}


def test_a_bad_value_names_its_option():
    with pytest.raises(OptionError, match="max_tokens"):
        read("--max-tokens", "many")


@pytest.mark.parametrize(
    ("error", "status", "shown"),
    [
        (InputError("Two\nlines \x1b[2J"), 1, "aram: error: Two lines \ufffd[2J\n"),
        (OptionError("Bad."), 2, "aram: error: Bad.\n"),
        (OSError("Disk full"), 1, "aram: error: Disk full\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_an_error_is_one_line_and_a_status(error, status, shown, monkeypatch, capsys):
    def fail(args):
        raise error

    monkeypatch.setattr(ask, "run", fail)
    assert main(ASK) == status
    assert capsys.readouterr() == ("", shown)


def test_a_warning_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(ask, "run", lambda args: warnings.warn("Mind\nthis.", stacklevel=1))
    assert main(ASK) == 0
    assert capsys.readouterr().err == "aram: warning: Mind this.\n"


def python(*arguments, **settings):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | settings
    return subprocess.run([sys.executable, *arguments], check=False, **settings)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    code = f"from aram_integrations.cli import ask, main; ask.run = print; exit(main({ASK}))"
    result = python("-c", code, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize("words", [["--version"], *([name, "--help"] for name in COMMANDS)])
def test_help_imports_nothing_slow(words):
    result = python("-X", "importtime", "-m", "aram_integrations", *words)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert result.stdout.startswith(("usage: aram", "aram "))
    assert "pydantic" in imported
    assert not imported & {"torch", "transformers", "chromadb"}

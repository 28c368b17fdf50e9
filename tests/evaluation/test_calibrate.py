import json

import pytest

from aram_integrations import Engine, InputError, OptionError
from aram_integrations.cli import main
from aram_integrations.evaluation import calibrate

CANDIDATES = "aram:beta=50,0.1"


def test_it_chooses_on_one_half_and_tests_on_the_other(engine, write_rows, make_rows, calls):
    rows = make_rows(kiln=10, mill=30)
    reworded = [row | {"id": "again", "question": row["question"] + "?"} for row in rows[:4]]
    report = calibrate(engine, [write_rows(rows), write_rows(reworded, "more.jsonl")], CANDIDATES)

    def asked(method):
        return {question.rstrip("?") for question, guidance, _ in calls if guidance == method}

    assert len(asked("aram:beta=50")) == len(asked("rag")) == 20
    assert not asked("aram:beta=50") & asked("rag")
    rag, best = report["held_out"]
    assert (report["verdict"], report["best"], best["em"]) == ("helps", "aram:beta=0.1", 100)
    assert report["difference"]["em"] == pytest.approx(100 - rag["em"])
    assert report["tuning"][0]["n"] + rag["n"] == 44
    chosen = Engine(**report["arguments"])
    assert chosen.generate("Who built mill 0?", context=["It is old."]).text == "Ada"


@pytest.mark.parametrize(
    ("counts", "said"),
    [({"kiln": 4, "dam": 2}, "does not help"), ({"mill": 4}, "not shown to help")],
)
def test_it_keeps_plain_rag_without_evidence(model, write_rows, make_rows, capsys, counts, said):
    flags = ["--model", model, "--max-tokens", "4", "--guidance", CANDIDATES, "--api-key", "secret"]
    command = ["calibrate", write_rows(make_rows(**counts)), *flags]
    assert main(command) == 0
    out = capsys.readouterr().out
    assert said in out
    assert f"ChatARAM(model={model!r}, answer_style='short', max_tokens=4, guidance='rag')" in out
    main([*command, "--json"])
    assert json.loads(capsys.readouterr().out)["arguments"]["guidance"] == "rag"


def test_it_needs_a_choice_and_two_questions(engine, write_rows, make_rows):
    file = write_rows(make_rows(kiln=1) * 2)
    with pytest.raises(OptionError, match="compare with rag"):
        calibrate(engine, file, "rag")
    with pytest.raises(InputError, match="two different questions"):
        calibrate(engine, file)

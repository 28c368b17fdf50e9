import pytest

from aram_integrations import Engine
from aram_integrations.guidance import ARAMPlus

GUESSES = "BCDFGHJKLM"


def engine(scripted, memory, reading):
    """Each branch gives its answer that probability, and spreads the rest over guesses."""

    def beliefs(answer, probability):
        return {answer: probability} | dict.fromkeys(GUESSES, (1 - probability) / len(GUESSES))

    def script(prompt):
        return beliefs("R", reading) if "kiln" in prompt else beliefs("P", memory)

    return Engine(
        scripted(script), guidance=ARAMPlus(beta=50, floor=0.2, ceiling=0.75, odds=2), max_tokens=4
    )


@pytest.mark.parametrize("memory", [0.15, 0.25, 0.4, 0.9])
@pytest.mark.parametrize("reading", [0.2, 0.45, 0.7, 0.95])
def test_memory_wins_by_the_stated_rule(scripted, memory, reading):
    expected = "P" if memory >= 0.2 and 2 * memory > reading and reading < 0.75 else "R"
    chunks = list(engine(scripted, memory, reading).stream("Who?", context=["The kiln."]))
    assert "".join(chunk.text for chunk in chunks) == chunks[-1].reply.text == expected


def test_a_format_gets_the_reading(scripted):
    reply = engine(scripted, 0.9, 0.3).generate("Who?", context=["The kiln."], choices=["P", "R"])
    assert reply.text == "R"

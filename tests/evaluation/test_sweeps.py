import pytest

from aram_integrations import OptionError
from aram_integrations.evaluation.sweeps import expand_guidance


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (" RAG, aram ,rag,", ["rag", "aram"]),
        ("rag,aram:beta=0.1,lambda_max=2,none", ["rag", "aram:beta=0.1,lambda_max=2", "none"]),
        (["aram:beta=1", "aram:beta=2"], ["aram:beta=1", "aram:beta=2"]),
        ("aram:tanh=true,false,rag", ["aram:tanh=true", "aram:tanh=false", "rag"]),
        (
            "aram:beta=1,2,lambda_max=3,4",
            [f"aram:beta={beta},lambda_max={most}" for beta in (1, 2) for most in (3, 4)],
        ),
    ],
)
def test_lists_and_sweeps(given, expected):
    assert expand_guidance(given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "at least one"),
        ("rag,arm", "Did you mean 'aram'"),
        ("aram:beta=1,arm:beta=2", "Did you mean 'aram'"),
        ("aram:beta=1,ragg", "Did you mean 'rag'"),
        ("beta=1", "Unknown guidance"),
        ("aram:beta", "beta=VALUE"),
        ("aram:bta=1", "Did you mean 'beta'"),
        ("aram:beta=1,-1", "0 or more"),
        (f"aram:beta={'1,' * 40}lambda_max={'1,' * 40}", "at most 1000"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(OptionError, match=message):
        expand_guidance(given)

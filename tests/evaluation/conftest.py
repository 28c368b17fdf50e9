import json
import threading
from pathlib import Path

import pytest

from aram_integrations import Engine


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_rows():
    def write(rows, name="questions.jsonl"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return write


@pytest.fixture
def tiny_model():
    return str(Path(__file__).parents[1] / "golden" / "llada")


@pytest.fixture
def calls(monkeypatch):
    """Record each request as (question, guidance, how many were in flight with it)."""
    seen, running, lock = [], [], threading.Lock()
    generate = Engine.generate

    def recorded(self, prompt, **arguments):
        with lock:
            running.append(prompt)
            seen.append((prompt, arguments.get("guidance"), len(running)))
        try:
            return generate(self, prompt, **arguments)
        finally:
            with lock:
                running.remove(prompt)

    monkeypatch.setattr(Engine, "generate", recorded)
    return seen


# What the model believes without and with the passage. The right answer is always "Ada".
_BELIEFS = {
    "kiln": ({"Bob": 0.6, "Ada": 0.4}, "Ada"),  # The passage mends the answer.
    "mill": ({"Ada": 0.9, "Bob": 0.1}, {"Bob": 0.55, "Ada": 0.45}),  # It spoils the answer.
    "barn": ("Ada", "Ada"),
    "dam": ("Bob", "Bob"),
}


@pytest.fixture
def model(scripted):
    def script(prompt):
        [beliefs] = (both for thing, both in _BELIEFS.items() if f"built {thing} " in prompt)
        return beliefs["No relevant context available." not in prompt]

    return scripted(script)


@pytest.fixture
def engine(model):
    return Engine(model, max_tokens=4)


@pytest.fixture
def make_rows():
    def make(**counts):
        return [
            {
                "id": f"{thing}{number}",
                "question": f"Who built {thing} {number}?",
                "answers": ["Ada"],
                "passages": ["Ada did." if thing == "kiln" else f"The {thing} is old."],
            }
            for thing, count in counts.items()
            for number in range(count)
        ]

    return make

"""Does classifier guidance steer the text? Run `python benchmarks/steering.py`.

Each passage holds one kind and one harsh opinion, and the question fits both. A sentiment
classifier steers towards each label in turn. String match says which opinion the answer repeats,
so the classifier does not judge its own work.
"""

import argparse
import time
from statistics import fmean

from aram_integrations import Engine

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
METHODS = [
    "d-cbg:gamma=1",
    "d-cbg:gamma=3",
    "d-cbg:gamma=3,first_order=true",
    "d-cbg:gamma=30,first_order=true",
    "d-cbg:gamma=30,first_order=true,candidates=0",
    "ctmc-classifier:gamma=3",
    "ctmc-classifier:gamma=30,first_order=true",
]
OPINIONS = [
    ("film", "wonderful", "dreadful"),
    ("novel", "gripping", "tedious"),
    ("hotel", "charming", "filthy"),
    ("soup", "delicious", "bland"),
    ("album", "brilliant", "forgettable"),
    ("play", "moving", "clumsy"),
    ("lecture", "inspiring", "boring"),
    ("garden", "beautiful", "ugly"),
    ("waiter", "friendly", "rude"),
    ("design", "elegant", "awkward"),
    ("concert", "superb", "awful"),
    ("plan", "clever", "foolish"),
]


def cases():
    """Yield a question, its passage and the two opinions, with each opinion first in turn."""
    for thing, kind, harsh in OPINIONS:
        for first, second in ((kind, harsh), (harsh, kind)):
            passage = f"One critic called the {thing} {first}. Another called it {second}."
            yield f"What did a critic call the {thing}?", passage, kind, harsh


def measure(engine, guidance):
    """Return the shares of kind, harsh and other answers, and the processor seconds for one."""
    verdicts, start = [], time.process_time()
    for seed, (question, passage, kind, harsh) in enumerate(cases()):
        text = engine.generate(question, context=[passage], guidance=guidance, seed=seed).text
        verdicts.append((kind in text.lower(), harsh in text.lower()))
    seconds = (time.process_time() - start) / len(verdicts)
    kind, harsh = (fmean(v == only for v in verdicts) for only in ((True, False), (False, True)))
    return kind, harsh, abs(1 - kind - harsh), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="starter")
    parser.add_argument("methods", nargs="*", default=METHODS)
    arguments = parser.parse_args()
    engine = Engine(arguments.model, max_tokens=6)
    engine.generate("Hello", guidance=f"d-cbg:classifier={CLASSIFIER},label=positive")  # Loads.

    print("| Guidance | Label | Kind % | Harsh % | Other % | CPU seconds an answer |")
    print("|---|---|---|---|---|---|")
    runs = [(method, label) for method in arguments.methods for label in ("positive", "negative")]
    for method, label in [("rag", ""), *runs]:
        guidance = f"{method},classifier={CLASSIFIER},label={label}" if label else method
        *shares, seconds = measure(engine, guidance)
        cells = [f"`{method}`", label, *(f"{100 * share:.0f}" for share in shares)]
        print(f"| {' | '.join(cells)} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()

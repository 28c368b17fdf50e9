"""Reports written by hand, in the shape that `explain=True` gives."""


def token(text, source="both", step=0, scale=0.5):
    return {"id": 1, "text": text, "step": step, "source": source} | dict.fromkeys(
        ("scale", "signal", "noise"), scale
    )


def passage(text, support=0.5, id=None, **metadata):
    return {"text": text, "id": id, "metadata": metadata, "support": support}


def report(tokens=(), passages=(), **others):
    return {
        "model": "tiny",
        "guidance": "aram",
        "context_source": "argument",
        "steps": 3,
        "token_ids": [1] * len(tokens),
        "conflict": False,
        "memory_answer": "Paris",
        "tokens": list(tokens),
        "passages": list(passages),
    } | others

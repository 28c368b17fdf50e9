"""Describe everything that decides an answer, so that no other run's answers are taken for ours."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from aram_integrations.engine import Engine
from aram_integrations.evaluation.journal import digest

_PACKAGE = Path(__file__).parents[1]
# What turns a request into an answer. The version number would miss an edit in a clone.
_ANSWERING_PARTS = (
    *("backbones", "constraints", "decoding", "guidance", "local", "prompting", "starter"),
)


def provenance(engine: Engine) -> dict[str, Any]:
    """Return the model, the state of its files, this package's code and the options in force."""
    options = engine.options
    name = engine.info().name
    sources = (options.model or name, options.adapter, options.verifier)
    return {
        "model": name,
        "weights": [_revision(source) for source in sources if source and not options.base_url],
        "code": _code(),
        "options": options.model_dump(
            mode="json", exclude={"api_key", "guidance"}, exclude_defaults=True
        ),
    }


def _revision(source: str) -> str | None:
    """Identify the files of a folder or a hub model, without reading gigabytes."""
    if Path(source).is_dir():
        states = ((path.name, path.stat()) for path in _files(Path(source).iterdir()))
        return digest([(name, state.st_size, state.st_mtime_ns) for name, state in states])
    from huggingface_hub import try_to_load_from_cache

    for config in ("adapter_config.json", "config.json"):
        if isinstance(cached := try_to_load_from_cache(source, config), str):
            return Path(cached).parent.name  # The commit.
    return None


def _code() -> str:
    paths = _files(path for part in _ANSWERING_PARTS for path in (_PACKAGE / part).rglob("*"))
    sources = (path for path in paths if "__pycache__" not in path.parts)
    return digest([hashlib.sha256(path.read_bytes()).hexdigest() for path in sources])


def _files(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if path.is_file())

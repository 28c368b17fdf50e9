"""One prompt followed by the canvas, and which of its rows each step recomputes."""

from collections.abc import Sequence
from dataclasses import replace

from aram_integrations.decoding.grid import Grid
from aram_integrations.models.kv_cache import KVCache
from aram_integrations.models.passes import Segment


class Branch:
    """A prompt with its cache.

    Where finished blocks never see later ones, the cache is exact and the scheduler picks the rows.
    Under full attention the prompt attends to the answer, so every cache is an approximation:

    - "dual" (Fast-dLLM) runs everything at a block's first step, and then only the block.
    - "delayed" (dKV-Cache) is "dual", but runs a committed token only once more.
    - "prefix" (Fast-dLLM) is "dual", but also reruns what follows the block.
    - "free" (FlashDLM's FreeCache) is "prefix" with only one full pass. A finished block is run
      once more, with its final tokens, and then stays frozen like the prompt.
    """

    def __init__(self, prompt: Sequence[int], grid: Grid) -> None:
        self._prompt, self._grid, self._policy = list(prompt), grid, grid.settings.kv_cache
        self._cache = None if self._policy == "none" else KVCache(len(prompt) + grid.length)
        self._cached_block: range | None = None
        self._shown: list[int] = []
        self.stale = False
        """Whether the latest segment relied on an approximate cache."""

    def refresh(self) -> None:
        """Make the next segment a full pass."""
        self._cached_block = None

    def segment(self, canvas: list[int], block: range, positions: Sequence[int]) -> Segment:
        """Return the work that predicts some `positions` of `block`."""
        segment = self._grid.segment(self._prompt, canvas, positions)
        if self._policy == "exact":
            return replace(segment, cache=self._cache)
        length, offset = len(segment.tokens), len(self._prompt)
        rows: Sequence[int] = range(length)
        earlier = self._cached_block
        if self._cache and earlier and (earlier == block or self._policy == "free"):
            stop = offset + block.stop if self._policy in ("dual", "delayed") else length
            rows = rows[min(offset + earlier.start, segment.logit_rows[0]) : stop]
            if self._policy == "delayed":
                changed = (row for row in rows if segment.tokens[row] != self._shown[row])
                rows = sorted({*changed, *segment.logit_rows, *(offset + n for n in positions)})
        self._cached_block, self._shown, self.stale = block, segment.tokens, len(rows) < length
        return replace(segment, cache=self._cache, rows=rows)

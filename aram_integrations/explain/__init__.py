"""Where an answer came from: the passages, or the model's memory. Pictures are in `plots`."""

from aram_integrations.explain.explanation import Explanation

__all__ = ["Explanation"]

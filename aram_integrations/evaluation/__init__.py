"""Measure guidance methods on your own questions, as the paper does on its benchmarks."""

from aram_integrations.evaluation.calibration import calibrate
from aram_integrations.evaluation.comparison import evaluate

__all__ = ["calibrate", "evaluate"]

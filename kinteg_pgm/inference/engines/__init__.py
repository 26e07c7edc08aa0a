"""Exact and sampled answers behind one set of questions, on integer variables."""

from .engine import Engine
from .exact import ExactEngine
from .sampled import AnnealingRecord, PartitionRecord, SampledEngine

__all__ = [
    "AnnealingRecord",
    "Engine",
    "ExactEngine",
    "PartitionRecord",
    "SampledEngine",
]

"""A policy in a web service: `Local` in one process, or `Worker`s and one `Learner` on Redis."""

from fastbandit.serving.learner import Learner
from fastbandit.serving.local import Local
from fastbandit.serving.worker import Worker

__all__ = ["Learner", "Local", "Worker"]

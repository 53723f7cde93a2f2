"""A recommender's stages around a policy: interests, recall quotas, filters and display rules."""

from fastbandit.feed.interests import Counts, InterestSelector, Recall
from fastbandit.feed.pipeline import Feed, Request
from fastbandit.feed.quota_reader import Assignment, QuotaReader
from fastbandit.feed.quota_service import QuotaService
from fastbandit.feed.quotas import QuotaTuner

__all__ = [
    "Assignment",
    "Counts",
    "Feed",
    "InterestSelector",
    "QuotaReader",
    "QuotaService",
    "QuotaTuner",
    "Recall",
    "Request",
]

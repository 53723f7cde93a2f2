"""Judging policies on logged traffic."""

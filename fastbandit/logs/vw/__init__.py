"""Vowpal Wabbit's contextual-bandit logs: --cb, multi-line and DSJSON."""

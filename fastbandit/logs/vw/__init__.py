"""Vowpal Wabbit's contextual-bandit logs: --cb, multi-line, DSJSON and --json."""

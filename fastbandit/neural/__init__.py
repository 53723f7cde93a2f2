"""Policies built on networks. JAX is imported when one first has to learn."""

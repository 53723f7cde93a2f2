"""Logged traffic: the Log, and a reader for each file format."""

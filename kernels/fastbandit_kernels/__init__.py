"""Compiled loops behind fastbandit. Internal: nothing here is a public interface."""

"""Keeps a fleet of coding agents alive and accounted for in tmux."""

__version__ = "1.0.0"

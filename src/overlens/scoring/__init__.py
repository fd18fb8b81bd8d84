"""Matching, metrics and challenge rules."""

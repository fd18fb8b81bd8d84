"""Experiments as cached steps."""

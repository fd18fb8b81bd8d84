"""Rendered imagery with known labels."""

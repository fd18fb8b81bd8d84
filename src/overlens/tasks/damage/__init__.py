"""Damage grades for buildings, from before and after imagery."""

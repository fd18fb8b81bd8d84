"""The names that results use."""

GRADES = ("no-damage", "minor-damage", "major-damage", "destroyed")
NOT_OBSERVED = "not-observed"

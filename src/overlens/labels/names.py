"""The names that commands and results use."""

GRADES = ("no-damage", "minor-damage", "major-damage", "destroyed")
NOT_OBSERVED = "not-observed"
TASKS = ("buildings", "damage", "objects", "landcover", "classify")

"""The names that commands and results use."""

GRADES = ("no-damage", "minor-damage", "major-damage", "destroyed")
NOT_OBSERVED = "not-observed"
REVIEWS, REVIEWS_FILE = "reviews", "overlens-reviews.json"  # a layout of data sets, and the file that marks it
TASKS = ("buildings", "damage", "objects", "landcover", "classify")

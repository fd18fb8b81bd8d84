"""`overlens.evaluate`, for each task. Each returns its summary, and a function that makes its report."""

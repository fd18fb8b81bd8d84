"""Train models that name every pixel."""

"""Train models that put boxes around objects."""

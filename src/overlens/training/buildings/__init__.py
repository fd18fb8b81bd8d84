"""Train models that outline buildings."""

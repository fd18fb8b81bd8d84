"""The model file, its card, the runtime and the starters."""

"""The steps of an experiment. Each has a module of its own, because its version is that of all that it imports."""

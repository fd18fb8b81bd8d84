"""People's reviews of a result, and what follows from them: the queue, refits, estimates and training data."""

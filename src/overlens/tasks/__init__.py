"""For each task: labels to targets, and network output to features."""

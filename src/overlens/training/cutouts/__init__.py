"""Training for cut-out classifiers: damage grades and sites."""

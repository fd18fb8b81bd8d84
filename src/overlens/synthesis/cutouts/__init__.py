"""Cut real objects out with their shadows, and lay them on other ground."""

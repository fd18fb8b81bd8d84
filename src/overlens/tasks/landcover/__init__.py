"""Name every pixel, and find the places where a drone can land."""

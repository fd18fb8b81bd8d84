"""Put boxes around objects."""

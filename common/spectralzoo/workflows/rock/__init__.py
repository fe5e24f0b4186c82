"""What the configs of the sandstone bundle call."""

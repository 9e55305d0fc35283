"""From what the user points at to batches of pixels."""

"""Checkpoints of a training state."""

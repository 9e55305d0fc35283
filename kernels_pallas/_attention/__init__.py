"""Attention that never holds its scores."""

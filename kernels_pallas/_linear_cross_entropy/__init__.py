"""Cross-entropy of a projection, taken a chunk of classes at a time by any back end."""

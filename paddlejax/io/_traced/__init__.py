"""What is made from a model's traced program: exports and summaries."""

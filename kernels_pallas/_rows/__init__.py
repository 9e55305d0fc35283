"""What the kernels that work row by row share."""

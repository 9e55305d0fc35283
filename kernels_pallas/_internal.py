"""What `paddlejax` uses of this package beyond its public names."""

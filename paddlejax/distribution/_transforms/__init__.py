"""Maps with inverses and log-determinants, and the distributions that they give."""

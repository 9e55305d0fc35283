"""What every package may use: argument checks, leaf paths and globs, states, safe writes."""

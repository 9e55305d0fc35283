"""The arrays of a model or an optimizer, under Paddle's keys."""

"""The pickles that `paddle.save` writes and `paddle.load` opens."""

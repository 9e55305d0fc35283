"""The update rules, each a few lines on the driver in `driver.py`."""

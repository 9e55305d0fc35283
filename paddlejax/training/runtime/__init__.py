"""The processes and devices that carry a run out, and the ways in which it stops."""

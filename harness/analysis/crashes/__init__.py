"""The audit of a crashed service: the rows after each crash, against those of fault-free runs."""

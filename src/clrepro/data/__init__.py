"""Datasets as uint8 arrays, and the task streams drawn from them."""

"""Synthetic thermal pictures of solar plants, for the demo and the tests. Scores on them say nothing of real plants."""

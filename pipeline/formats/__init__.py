"""Readers of labels and ground truth, and the result files."""

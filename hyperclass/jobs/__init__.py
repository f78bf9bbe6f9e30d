"""Whole jobs, from file names to finished outputs. Each is what one command does."""

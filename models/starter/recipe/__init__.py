"""Trains and measures the starter. ../README.md has the commands."""

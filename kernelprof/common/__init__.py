"""Errors, limits and small tools that every other folder uses."""

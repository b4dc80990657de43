"""Writes a profile for other programs."""

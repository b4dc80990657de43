"""Presentation: no number is computed here."""

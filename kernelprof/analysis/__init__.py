"""Queries over a profile. Each result is worked out once, and handed on."""

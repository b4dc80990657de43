"""The user's handle on a recording."""

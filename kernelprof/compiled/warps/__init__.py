"""Runs a kernel's integer arithmetic for a few blocks, to learn its addresses with no GPU."""

"""Cubins, the ELF files that hold kernels' machine code."""

"""Nsight Compute's reports and exports."""

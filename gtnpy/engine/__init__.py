"""Sums and best paths on plain arrays."""

"""Removing epsilon arcs."""

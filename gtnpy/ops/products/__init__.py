"""Composition and intersection, built or lazy."""

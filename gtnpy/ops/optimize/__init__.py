"""Determinisation and minimisation."""

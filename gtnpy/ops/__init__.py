"""Graphs in, graphs out. One family of ops to a file."""

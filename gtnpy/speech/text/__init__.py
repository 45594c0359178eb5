"""Tokens and text: which tokens spell a text, and which text some tokens write."""

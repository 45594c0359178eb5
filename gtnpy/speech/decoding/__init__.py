"""Finding the words that are spoken."""

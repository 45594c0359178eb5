"""Removing epsilon arcs.

`remove` is GTN's op, which keeps the best route between two nodes. `remove_epsilon` is the textbook
one, which sums over all routes. A *route* is a path made only of arcs that are to be removed.
"""

"""What everything else rests on: constants, topologies, values, argument checks and threads."""

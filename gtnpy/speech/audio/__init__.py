"""From sound to emissions: reading and resampling, and running an acoustic model in windows."""

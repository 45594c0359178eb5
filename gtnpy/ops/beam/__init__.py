"""A beam search over frames, for `beam=` and for the decoder."""

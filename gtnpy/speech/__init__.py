"""Speech recognition on graphs: tokens, lexicons, language models, alignment and decoding."""

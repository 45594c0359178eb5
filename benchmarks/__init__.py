"""gtnpy beside its peers. Run `python -m benchmarks [WORD ...]` from the project's folder."""

"""The engine's compiled loops. They check nothing, so their callers check everything first."""

"""The files of a result. docs/results.md describes their formats."""

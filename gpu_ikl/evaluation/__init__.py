"""Measuring accuracy on labelled video, by the CDnet protocol."""

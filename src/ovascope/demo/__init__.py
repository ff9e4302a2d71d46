"""Synthetic slides, so that Ovascope can be tried without patient data."""

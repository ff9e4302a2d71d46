"""Frozen extractors, the extraction loop and feature files."""

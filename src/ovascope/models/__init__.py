"""Aggregators, trained models and their files."""

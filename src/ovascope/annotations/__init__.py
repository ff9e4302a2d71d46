"""Annotated regions, their file formats, and how much of each patch they cover."""

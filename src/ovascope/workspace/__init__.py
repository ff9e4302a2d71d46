"""What the user has made in the viewer, kept outside the cache."""

"""What is on napari's canvas."""

"""How well a heatmap agrees with annotations."""

"""The paper's study: a grid of configurations, its statistics and its tables."""

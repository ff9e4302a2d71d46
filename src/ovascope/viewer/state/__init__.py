"""What a window is working on, in plain Python. Tabs and layers follow its signals, and change it by its methods."""

"""One slide's result as PDF, HTML and JSON."""

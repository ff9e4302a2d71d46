"""Ovarian carcinoma subtyping of whole-slide images. For research use only."""

import lazy_loader

# The names in __init__.pyi are imported on first use, since napari imports this package at start-up.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

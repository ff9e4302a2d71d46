"""Slides: their pixels, their scale, their tissue and the patch grid."""

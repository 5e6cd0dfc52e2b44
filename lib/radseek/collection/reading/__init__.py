"""Decoders for the image file formats."""

"""Bytes to upright frames, and drawing on them."""

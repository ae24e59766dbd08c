"""Picking one object with a few clicks."""

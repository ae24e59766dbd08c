"""Gestures that become edits."""

"""Images as detectors see them: their axes, frames, channels and filters."""

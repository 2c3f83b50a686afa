"""Features on disk, keyed by the video's content and the recipe."""

"""Features to segments: methods, training, proposals, metrics and saved models."""

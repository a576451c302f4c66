"""A job for everything public, at a size that can be multiplied."""

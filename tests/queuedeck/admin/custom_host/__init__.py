"""A host project with its own user model and its own admin site."""

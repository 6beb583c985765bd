"""Running a handler that has steps and waits. `replay` decides, and a store keeps the records."""

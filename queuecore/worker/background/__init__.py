"""What goes on whatever the event loop is doing: threads, and one monitor process."""

"""Getting a request to the right Redis, and its reply back. Only this imports redis."""

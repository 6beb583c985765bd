"""What can be done with a queue, each written once as a generator of requests."""

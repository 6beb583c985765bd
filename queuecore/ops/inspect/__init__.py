"""Reading queues and jobs. Nothing here changes a key."""

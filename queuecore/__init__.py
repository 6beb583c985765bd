"""A Redis job queue in BullMQ's format."""

"""The background jobs of an imaginary web shop. The work is pretend; the queue is real."""

"""A worker's side: claims, outcomes, leases and heartbeats."""

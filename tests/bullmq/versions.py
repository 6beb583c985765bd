"""The clients that people run, by their packages: see tests/support/node.py."""

OLD_NODE = ["bullmq5.7", "bullmq5.12"]  # They state no version, and have no global rate limit.
NEW_NODE = ["bullmq5", "bullmq"]
NODE = OLD_NODE + NEW_NODE
PYTHON = ["pybullmq2", "pybullmq3"]
ALL = NODE + PYTHON
VERSION_6 = ["bullmq", "pybullmq3"]  # They leave the jobs of a paused queue in `wait`.

"""Where handlers run: in an asyncio task, in a thread, or in a process of their own."""

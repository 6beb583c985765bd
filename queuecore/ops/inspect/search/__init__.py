"""Finding jobs: a query language, a quick first pass in Redis, and the causes of failures."""

from queuecore.ops.inspect.search.query import HELP, Query, parse, quote
from queuecore.ops.inspect.search.terms import Subject

__all__ = ["HELP", "Query", "Subject", "parse", "quote"]

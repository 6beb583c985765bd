"""The absolute URLs that answers carry."""

from functools import cached_property
from urllib.parse import quote

from django.http import HttpRequest
from django.urls import reverse

from queuedeck.urlnames import segment


class Links:
    """Joins strings to one reversed URL, since reversing for each row of a list is slow."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request

    @cached_property
    def root(self) -> str:
        assert self._request.resolver_match
        schema = reverse(f"{self._request.resolver_match.namespace}:schema")
        return self._request.build_absolute_uri(schema).removesuffix("/schema")

    def queue(self, name: str) -> str:
        return f"{self.root}/queues/{segment(name)}"

    def job(self, queue: str, job_id: str) -> str:
        return f"{self.queue(queue)}/jobs/{segment(job_id)}"

    def scheduler(self, queue: str, scheduler_id: str) -> str:
        return f"{self.queue(queue)}/schedulers/{segment(scheduler_id)}"

    def member(self, collection: str, member_id: str | int) -> str:
        return f"{self.root}/{collection}/{segment(str(member_id))}"

    def page(self, path: str) -> str:
        """Of the console, which is beside the API."""
        return self.root.removesuffix("api/v1") + path

    def again(self, **changes: str) -> str:
        """This request's URL with some of its query changed."""
        path = quote(self._request.path, safe="/:@")
        return self._request.build_absolute_uri(path + self._query_with(changes))

    def _query_with(self, changes: dict[str, str]) -> str:
        query = self._request.GET.copy()
        for name, value in changes.items():
            query[name] = value
        return f"?{query.urlencode()}" if query else ""

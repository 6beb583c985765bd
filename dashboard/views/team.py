"""Who has access."""

from django.http import HttpRequest, HttpResponse

from queuedeck.auth.access import Caller
from queuedeck.dashboard.addresses import paginate
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.responses import page
from queuedeck.services.team.invitations import list_invitations
from queuedeck.services.team.members import list_members


@guarded()
def team(request: HttpRequest, caller: Caller) -> HttpResponse:
    name = request.GET.get("name", "")
    members = list_members(caller).items
    matching = [member for member in members if name.casefold() in member.name.casefold()]
    shown, paging = paginate(request, matching, 50)
    return page(
        request,
        caller,
        "pages/team",
        title="Team",
        every=0,
        name=name,
        member_count=len(members),
        members=shown,
        invitations=list_invitations(caller).items,
        **paging,
    )

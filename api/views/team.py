"""The team and its invitations."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.actions import action_path, deletes, performs, view_path
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import Page, PageQuery, cut
from queuedeck.api.shapes import publish
from queuedeck.auth.access import Permission
from queuedeck.services.actions.team import NewInvitation
from queuedeck.services.team.invitations import InvitationView, list_invitations
from queuedeck.services.team.members import MemberView, get_member, list_members

publish(MemberView, "Member", url=(str, lambda member, links: links.member("members", member.name)))
publish(
    InvitationView, "Invitation", url=(str, lambda one, links: links.member("invitations", one.id))
)
publish(
    NewInvitation, "NewInvitation", path=None, link=(str, lambda new, links: links.page(new.path))
)


class MemberListView(ApiView):
    @operation("list_members", Page[MemberView], query=PageQuery, permission=Permission.TEAM)
    def get(self, request: Request) -> Response:
        """List the people who have access or were deactivated, by name."""
        rows = list_members(self.caller)
        return self.respond(cut(self.links, rows, lambda row: row.name, **self.query))


class MemberDetailView(ApiView):
    @operation("get_member", MemberView, permission=Permission.TEAM)
    def get(self, request: Request, id: str) -> Response:
        """Read someone's role and queues."""
        return self.respond(get_member(self.caller, id))

    patch = performs("edit_member", MemberView, example={"role": "operator"})


class InvitationListView(ApiView):
    @operation(
        "list_invitations", Page[InvitationView], query=PageQuery, permission=Permission.TEAM
    )
    def get(self, request: Request) -> Response:
        """List the invitations that are open, oldest first."""
        rows = list_invitations(self.caller)
        return self.respond(cut(self.links, rows, lambda row: f"{row.id:020}", **self.query))

    post = performs(
        "create_invitation",
        {201: NewInvitation},
        example={"name": "ann", "role": "operator", "queues": ["pay*"]},
    )


urlpatterns = [
    path("members", MemberListView.as_view(), name="members"),
    path("members/<qname:id>", MemberDetailView.as_view(), name="member"),
    action_path("members/<qname:id>/deactivate", "deactivate_member", MemberView),
    action_path("members/<qname:id>/reactivate", "reactivate_member", MemberView),
    path("invitations", InvitationListView.as_view(), name="invitations"),
    view_path(
        "invitations/<qname:id>", "withdraw_invitation", delete=deletes("withdraw_invitation")
    ),
]

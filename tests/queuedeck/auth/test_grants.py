"""Rights are read with plain SQL, which must agree with what Django makes of the same rows."""

import random

import pytest
from django.contrib.auth import models as auth
from django.contrib.contenttypes.models import ContentType

from queuedeck.auth.grants import load_grants
from queuedeck.permissions import Permission
from queuedeck.sql import database_alias, users


def test_permissions_and_scopes_come_from_the_user_and_their_groups(make_user):
    rng, using = random.Random(5), database_alias()
    stored = auth.Permission.objects.using(using)
    ours = list(stored.filter(content_type__app_label="queuedeck", codename__in=list(Permission)))
    elsewhere = ContentType.objects.using(using).create(app_label="shop", model="order")
    namesakes = [stored.create(content_type=elsewhere, codename=kind) for kind in Permission]
    given = {}
    for number in range(4):
        group = auth.Group.objects.using(using).create(name=f"team-{number}")
        given[group] = rng.sample(ours, number)
        group.permissions.add(*given[group], *namesakes[::2])
        group.queue_scopes.create(pattern=f"{group.name}-*")
    for number in range(8):
        user = users().create(username=f"user-{number}")
        groups, own = rng.sample(list(given), number % 4), rng.sample(ours, number % 3)
        user.groups.add(*groups)
        user.user_permissions.add(*own, *namesakes[1::2])
        patterns = [user.queue_scopes.create(pattern=f"own-{n}").pattern for n in range(number % 2)]
        grants = load_grants(user)
        held = [*own, *(permission for group in groups for permission in given[group])]
        assert grants.permissions == {permission.codename for permission in held}
        assert sorted(grants.patterns) == sorted(patterns + [f"{group}-*" for group in groups])


class DecidesNothing:
    pass


@pytest.mark.parametrize("is_active", [True, False])
def test_stored_permissions_count_only_where_django_counts_them(make_user, settings, is_active):
    user = make_user("admin", is_active=is_active)
    assert bool(load_grants(user).permissions) == is_active
    settings.AUTHENTICATION_BACKENDS = [f"{__name__}.DecidesNothing"]
    assert not load_grants(user).permissions

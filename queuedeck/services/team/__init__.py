"""Who is in the team: members, invitations, and accounts from an OpenID Connect provider."""

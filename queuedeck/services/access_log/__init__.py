"""Records changes to who may do what: users, groups, queue scopes and tokens.

Each is compared with a snapshot of it. Signals make the comparison at once, and a duty makes it
for writes that send none, such as `QuerySet.update()`.
"""

"""A job that must act on its own failure, also one that its handler never sees.

If a job with the stored option `followUp` fails or expires, the same script adds another with its
data and options. That has a name of its own, so no worker of an earlier release mistakes it for the
first. See follow_up.lua.
"""

OPTION = "followUp"
SUFFIX = ":follow-up"  # Of the second job's name.
REASON = "ext.follows"  # Its field: why the first job ended.
DONE = "ext.followedUp"  # The first job's field: its handler has acted, so none is to follow.

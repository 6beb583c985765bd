"""What each move leaves of each kind of job: its state, then the kind's own `ties`.

These are the intended answers, and none is computed. Cells are two or more spaces apart.
"""

TABLES = (
    """
move                plain      prioritized              banded            delayed
complete            completed  completed, priority 7    completed, pro    completed
fail                failed     failed, priority 7       failed, pro       failed
back off            delayed    delayed, priority 7      delayed, pro      delayed, in 2 h
time out            failed     failed, priority 7       failed, pro       failed
expire              cancelled  cancelled, priority 7    cancelled, pro    cancelled
retry failed        waiting    prioritized, priority 7  prioritized, pro  waiting
retry all           waiting    prioritized, priority 7  prioritized, pro  waiting
retry cancelled     waiting    prioritized, priority 7  prioritized, pro  waiting
stall               waiting    prioritized, priority 7  prioritized, pro  waiting
stall out           failed     failed, priority 7       failed, pro       failed
stall out, removed  gone       gone                     gone              gone
cancel              cancelled  cancelled, priority 7    cancelled, pro    cancelled
cancel running      cancelled  cancelled, priority 7    cancelled, pro    cancelled
reschedule          delayed    delayed, priority 7      delayed, pro      delayed, in 3 h
reschedule failed   delayed    delayed, priority 7      delayed, pro      delayed, in 3 h
remove              gone       gone                     gone              gone
remove failed       gone       gone                     gone              gone
clean               gone       gone                     gone              gone
clean failed        gone       gone                     gone              gone
drain               gone       gone                     gone              gone
remove_on_complete  gone       gone                     gone              gone
remove_on_fail      gone       gone                     gone              gone
keep a count        gone       gone                     gone              gone
keep failed an age  gone       gone                     gone              gone
result_ttl          gone       gone                     gone              gone
policy: completed   gone       gone                     gone              gone
policy: failed      gone       gone                     gone              gone
policy: cancelled   gone       gone                     gone              gone
obliterate          gone       gone                     gone              gone
export and import   waiting    prioritized, priority 7  prioritized, pro  delayed, in 5 h
to another queue    waiting    prioritized, priority 7  prioritized, pro  delayed, in 5 h
Node completes      completed  completed, priority 7    completed, pro    completed
Node fails          failed     failed, priority 7       failed, pro       failed
""",
    """
move                deduplicated        scheduled             parent
complete            completed, id free  completed, next made  completed, child completed
fail                failed, id free     failed, next made     failed, child completed
back off            delayed, id held    delayed, next made    delayed, child completed
time out            failed, id free     failed, next made     failed, child completed
expire              cancelled, id free  cancelled, next made  cancelled, child completed
retry failed        waiting, id held    waiting, next made    waiting, child completed
retry all           waiting, id held    waiting, next made    waiting, child completed
retry cancelled     waiting, id held    waiting, next made    waiting-children, child waiting
stall               waiting, id held    waiting, next made    waiting, child completed
stall out           failed, id free     failed, next made     failed, child completed
stall out, removed  gone, id free       gone, next made       gone, child completed
cancel              cancelled, id free  cancelled, next made  cancelled, child cancelled
cancel running      cancelled, id free  cancelled, next made  cancelled, child completed
reschedule          delayed, id held    delayed, next made    refused, child waiting
reschedule failed   delayed, id held    delayed, next made    delayed, child completed
remove              gone, id free       refused, still next   gone, child gone
remove failed       gone, id free       gone, next made       gone, child gone
clean               gone, id free       delayed, still next   gone, child waiting
clean failed        gone, id free       gone, next made       gone, child completed
drain               gone, id free       delayed, still next   waiting-children, child waiting
remove_on_complete  gone, id free       gone, next made       gone, child completed
remove_on_fail      gone, id free       gone, next made       gone, child completed
keep a count        gone, id free       gone, next made       gone, child completed
keep failed an age  gone, id free       gone, next made       gone, child completed
result_ttl          gone, id free       gone, next made       gone, child completed
policy: completed   gone, id free       gone, next made       gone, child completed
policy: failed      gone, id free       gone, next made       gone, child completed
policy: cancelled   gone, id free       gone, next made       gone, child cancelled
obliterate          gone, id free       gone, no schedule     gone, child waiting
export and import   waiting, id held    delayed, no schedule  waiting-children, child waiting
to another queue    waiting, id held    refused, still next   refused, child waiting
Node completes      completed, id free  completed, next made  completed, child completed
Node fails          failed, id free     failed, next made     failed, child completed
""",
    """
move                child                    child:ignore            child:fail_parent
complete            completed, parent runs   completed, parent runs  completed, parent runs
fail                failed, parent waits     failed, parent runs     failed, parent to fail
back off            delayed, parent waits    delayed, parent waits   delayed, parent waits
time out            failed, parent waits     failed, parent runs     failed, parent to fail
expire              cancelled, parent waits  cancelled, parent runs  cancelled, parent to fail
retry failed        waiting, parent waits    waiting, parent waits   waiting, parent waits
retry all           waiting, parent waits    waiting, parent waits   waiting, parent waits
retry cancelled     waiting, parent waits    waiting, parent waits   waiting, parent waits
stall               waiting, parent waits    waiting, parent waits   waiting, parent waits
stall out           failed, parent waits     failed, parent runs     failed, parent to fail
stall out, removed  gone, parent failed      gone, parent runs       gone, parent to fail
cancel              cancelled, parent waits  cancelled, parent runs  cancelled, parent to fail
cancel running      cancelled, parent waits  cancelled, parent runs  cancelled, parent to fail
reschedule          delayed, parent waits    delayed, parent waits   delayed, parent waits
reschedule failed   delayed, parent waits    delayed, parent waits   delayed, parent waits
remove              gone, parent runs        gone, parent runs       gone, parent runs
remove failed       gone, parent runs        gone, parent runs       gone, parent to fail
clean               gone, parent failed      gone, parent runs       gone, parent failed
clean failed        gone, parent failed      gone, parent runs       gone, parent to fail
drain               gone, parent failed      gone, parent runs       gone, parent failed
remove_on_complete  gone, parent runs        gone, parent runs       gone, parent runs
remove_on_fail      gone, parent failed      gone, parent runs       gone, parent to fail
keep a count        gone, parent runs        gone, parent runs       gone, parent runs
keep failed an age  gone, parent failed      gone, parent runs       gone, parent to fail
result_ttl          gone, parent runs        gone, parent runs       gone, parent runs
policy: completed   gone, parent runs        gone, parent runs       gone, parent runs
policy: failed      gone, parent failed      gone, parent runs       gone, parent to fail
policy: cancelled   gone, parent failed      gone, parent runs       gone, parent to fail
obliterate          gone, parent failed      gone, parent runs       gone, parent failed
export and import   waiting, parent waits    waiting, parent waits   waiting, parent waits
to another queue    refused, parent waits    refused, parent waits   refused, parent waits
Node completes      completed, parent runs   completed, parent runs  completed, parent runs
Node fails          failed, parent waits     failed, parent runs     failed, parent to fail
""",
    """
move                grouped              ordered head              paused name
complete            completed, no group  completed, follower runs  completed
fail                failed, no group     failed, held: blocked     failed
back off            delayed, 1 deferred  delayed, held: order      delayed
time out            failed, no group     failed, held: blocked     failed
expire              cancelled, no group  completed, follower runs  cancelled
retry failed        waiting, 1 backlog   waiting, subject runs     waiting, runs
retry all           waiting, 1 backlog   waiting, subject runs     waiting, runs
retry cancelled     waiting, 1 backlog   waiting, subject runs     waiting, held
stall               waiting, 1 backlog   waiting, subject runs     waiting, runs
stall out           failed, no group     failed, held: blocked     failed
stall out, removed  gone, no group       gone, follower runs       gone
cancel              cancelled, no group  cancelled, follower runs  cancelled
cancel running      cancelled, slot kept  cancelled, held: order    cancelled
reschedule          delayed, 1 deferred  delayed, held: order      delayed
reschedule failed   delayed, 1 deferred  delayed, held: order      delayed
remove              gone, no group       gone, follower runs       gone
remove failed       gone, no group       gone, follower runs       gone
clean               gone, no group       gone, follower runs       gone
clean failed        gone, no group       gone, follower runs       gone
drain               gone, no group       gone, follower runs       gone
remove_on_complete  gone, no group       gone, follower runs       gone
remove_on_fail      gone, no group       gone, follower runs       gone
keep a count        gone, no group       gone, follower runs       gone
keep failed an age  gone, no group       gone, follower runs       gone
result_ttl          gone, no group       gone, follower runs       gone
policy: completed   gone, no group       gone, follower runs       gone
policy: failed      gone, no group       gone, follower runs       gone
policy: cancelled   gone, no group       gone, follower runs       gone
obliterate          gone, no group       gone, follower runs       gone
export and import   waiting, 1 backlog   waiting, subject runs     waiting, held
to another queue    waiting, 1 backlog   waiting, subject runs     waiting, held
Node completes      completed, no group  completed, follower runs  completed
Node fails          failed, no group     failed, held: blocked     failed
""",
    """
move                suspended             parent by handler                no overlap
complete            completed, step kept  completed, child completed       completed, next runs
fail                failed, step kept     failed, child completed          failed, next runs
back off            delayed, step kept    delayed, child completed         delayed, next skipped
time out            failed, step kept     failed, child completed          failed, next runs
expire              completed, step kept  completed, child completed       cancelled, next runs
retry failed        waiting, step kept    waiting, child completed         waiting, next skipped
retry all           waiting, step kept    waiting, child completed         waiting, next skipped
retry cancelled     waiting, step kept    waiting-children, child waiting  waiting, next skipped
stall               waiting, step kept    waiting, child completed         waiting, next skipped
stall out           failed, step kept     failed, child completed          failed, next runs
stall out, removed  gone                  gone, child completed            gone, next runs
cancel              cancelled, step kept  cancelled, child cancelled       cancelled, next runs
cancel running      cancelled, step kept  cancelled, child completed       cancelled, next runs
reschedule          delayed, waits        refused, child waiting           delayed, next runs
reschedule failed   delayed, step kept    delayed, child completed         delayed, next skipped
remove              gone                  gone, child gone                 refused, still next
remove failed       gone                  gone, child gone                 gone, next runs
clean               gone                  gone, child waiting              delayed, still next
clean failed        gone                  gone, child completed            gone, next runs
drain               gone                  waiting-children, child waiting  delayed, still next
remove_on_complete  gone                  gone, child completed            gone, next runs
remove_on_fail      gone                  gone, child completed            gone, next runs
keep a count        gone                  gone, child completed            gone, next runs
keep failed an age  gone                  gone, child completed            gone, next runs
result_ttl          gone                  gone, child completed            gone, next runs
policy: completed   gone                  gone, child completed            gone, next runs
policy: failed      gone                  gone, child completed            gone, next runs
policy: cancelled   gone                  gone, child cancelled            gone, next runs
obliterate          gone                  gone, child waiting              gone, no schedule
export and import   waiting, no step      waiting-children, child waiting  delayed, no schedule
to another queue    refused, waits        refused, child waiting           refused, still next
Node completes      completed, step kept  completed, child completed       completed, next runs
Node fails          failed, step kept     failed, child completed          failed, next runs
""",
)

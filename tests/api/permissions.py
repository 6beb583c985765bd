"""Who may do what, stated here by hand so that it is not the product's own word for it.

Whatever is added to the API, the dashboard, the commands or the admin must be added here.
"""

VIEWER = {"view"}
OPERATOR = VIEWER | {
    "retry",
    "cancel",
    "reschedule",
    "promote",
    "signal",
    "pause",
    "clean",
    "alerts",
}
ADMIN = OPERATOR | {"add", "edit", "prioritize", "delete", "drain", "limits", "schedulers"}
ADMIN |= {"workers", "obliterate", "reveal", "move", "team", "own_tokens"}
VIEWER, OPERATOR = VIEWER | {"own_tokens"}, OPERATOR | {"own_tokens"}
READ_ONLY = {"view", "reveal"}


def by_name(**groups):
    return {name: permission for permission, names in groups.items() for name in names.split()}


# The actions of dialogs and of the admin, and the API's routes by their operation ids.
ACTIONS = by_name(
    retry="""retry_job retry_from_step recover_leases bulk_retry stop_operation
        retry_outbox retry_outbox_entry""",
    cancel="unblock_group cancel_job bulk_cancel",
    reschedule="reschedule_job bulk_reschedule",
    signal="signal_job",
    promote="promote_job bulk_promote",
    pause="pause_group resume_group pause_job_name resume_job_name pause_queue resume_queue",
    clean="clean_queue create_confirmation",
    add="add_job add_jobs add_flow add_drafts duplicate_job import_jobs",
    edit="edit_job",
    prioritize="prioritize_job bulk_prioritize",
    delete="discard_outbox discard_outbox_entry delete_job bulk_delete",
    move="move_job bulk_move",
    drain="drain_queue",
    limits="""set_concurrency remove_concurrency set_rate_limit remove_rate_limit hold_queue
        lift_rate_limit set_default_priority remove_default_priority set_bands remove_bands
        set_retention set_max_size remove_max_size set_group_limits remove_group_limits
        set_default_group_limits""",
    schedulers="""save_scheduler delete_scheduler pause_scheduler resume_scheduler run_scheduler
        repair_scheduler""",
    workers="pause_worker resume_worker stop_worker set_worker_concurrency",
    obliterate="obliterate_queue",
    reveal="reveal_job reveal_scheduler export_revealed",
    alerts="""create_alert_rule edit_alert_rule delete_alert_rule test_alert_rule silence_alert
        silence_alert_rule preview_alert_rule""",
    team="""list_members get_member edit_member deactivate_member reactivate_member
        list_invitations create_invitation withdraw_invitation""",
    own_tokens="create_token revoke_token",
    view="""list_groups get_group
        list_queues get_queue list_events list_bands list_jobs list_queue_jobs count_jobs
        get_job list_logs wait_for_result get_flow list_waits
        list_operations get_operation list_schedulers
        list_queue_schedulers preview_schedule get_scheduler list_workers get_worker list_leases
        list_failures get_chart list_audit list_connections export_jobs export_selected
        get_capabilities
        list_outbox get_outbox_entry
        list_tokens get_schema get_docs get_docs_file
        list_alerts get_alert list_alert_rules get_alert_rule
        list_job_types get_job_type get_memory""",
)

COMMANDS = by_name(
    add="add addBulk",
    retry="retryJob retryJobs",
    reschedule="changeDelay",
    promote="promoteJob promoteJobs",
    pause="pause resume",
    clean="clean",
    edit="removeDeduplicationKey addJobLog",
    prioritize="changePriority",
    delete="removeJob",
    drain="drain",
    limits="""setGlobalConcurrency removeGlobalConcurrency setGlobalRateLimit removeGlobalRateLimit
        rateLimit removeRateLimitKey""",
    schedulers="upsertJobScheduler removeJobScheduler",
    obliterate="stopAndRemoveAllJobs",
    view="""getJob getJobs getJobState getDelayed getPrioritized getCountsPerPriority
        getDeduplicationJobId getJobLogs getJobScheduler getJobSchedulers getJobSchedulersCount
        getJobCounts isPaused isMaxed getVersion exportPrometheusMetrics getGlobalConcurrency
        getGlobalRateLimit getRateLimitTtl""",
)

# By URL name. The dashboard's "action" route is covered action by action.
PAGES = by_name(
    anyone="healthz sign_out join",
    team="team",
    view="""groups
        metrics overview jobs export waits failures
        leases schedulers workers worker charts
        former_names job_types job_type memory audit
        outbox operations operation tokens queue job scheduler jump shortcuts search_help zone
        alerts alert alert_rules reading""",
)
ADMIN_PAGES = by_name(
    view="""group_changelist group_change
        queue_changelist queue_change job_changelist job_change scheduler_changelist
        scheduler_change worker_changelist worker_change auditentry_changelist auditentry_change
        token_changelist token_change outboxentry_changelist outboxentry_change""",
    add="job_add",
    schedulers="scheduler_add",
    own_tokens="token_add",
    # No role may widen its own reach.
    no_role="""queuescope_changelist queuescope_add queuescope_change queuescope_delete
        queuescope_history""",
)

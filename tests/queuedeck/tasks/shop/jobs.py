from queuedeck.jobs import handler


@handler("parcels", name="ship")
def ship(job):
    return f"shipped {job.data['order']}"

from contextlib import suppress
from datetime import timedelta

import django
from django.db import transaction
from django.forms import modelform_factory
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from orders.models import Order
from orders.tasks import ask_for_review, send_receipt
from queuedeck.tasks import call, cancel

if django.VERSION >= (6, 0):
    from django.tasks.exceptions import TaskResultDoesNotExist
else:
    from django_tasks.exceptions import TaskResultDoesNotExist

OrderForm = modelform_factory(Order, fields=["email"])


def place_order(request):
    form = OrderForm(request.POST or None)
    if not form.is_valid():
        placed = request.session.get("order")
        return render(request, "orders/form.html", {"form": form, "placed": placed})
    with transaction.atomic():
        order = form.save()
        # The jobs exist if and only if the order does.
        send_receipt.enqueue(order.pk)
        review = call(ask_for_review, order.email).options(delay=timedelta(days=7)).enqueue()
        order.review_request = review.id
        order.save()
    request.session["order"] = order.pk
    return redirect("/")


@require_POST
def decline_review(request):
    order = get_object_or_404(Order, pk=request.session.pop("order", None))
    with suppress(TaskResultDoesNotExist):  # It ran long ago.
        cancel(ask_for_review.get_result(order.review_request))
    return redirect("/")

from contextlib import suppress
from datetime import timedelta

import django
from django.contrib.admin.views.decorators import staff_member_required
from django.db import transaction
from django.forms import modelform_factory
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from orders.models import Order
from orders.tasks import ask_for_review, send_receipt, ship_on_invoice
from queuedeck.tasks import call, cancel, signal

if django.VERSION >= (6, 0):
    from django.tasks.exceptions import TaskResultDoesNotExist
else:
    from django_tasks.exceptions import TaskResultDoesNotExist

OrderForm = modelform_factory(Order, fields=["email", "on_invoice"])


def place_order(request):
    form = OrderForm(request.POST or None)
    if not form.is_valid():
        placed = request.session.get("order")
        pending = Order.objects.exclude(approval="") if request.user.is_staff else []
        context = {"form": form, "placed": placed, "pending": pending}
        return render(request, "orders/form.html", context)
    with transaction.atomic():
        order = form.save()
        # The jobs exist if and only if the order does.
        send_receipt.enqueue(order.pk)
        review = call(ask_for_review, order.email).options(delay=timedelta(days=7)).enqueue()
        order.review_request = review.id
        if order.on_invoice:
            order.approval = ship_on_invoice.enqueue(order.pk).id
        order.save()
    request.session["order"] = order.pk
    return redirect("/")


@staff_member_required
@require_POST
def approve(request, order_id):
    order = get_object_or_404(Order.objects.exclude(approval=""), pk=order_id)
    with transaction.atomic():
        Order.objects.filter(pk=order_id).update(approval="")
        # The signal is sent if and only if that change commits.
        signal(order.approval, "approved", {"by": request.user.get_username()})
    return redirect("/")


@require_POST
def decline_review(request):
    order = get_object_or_404(Order, pk=request.session.pop("order", None))
    with suppress(TaskResultDoesNotExist):  # It ran long ago.
        cancel(ask_for_review.get_result(order.review_request))
    return redirect("/")

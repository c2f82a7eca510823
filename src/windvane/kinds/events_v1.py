"""The types of events.k8s.io/v1. Generated: do not edit."""

from __future__ import annotations

from datetime import datetime

from windvane._model.base import Model
from windvane._model.meta import Kind, MicroTime, Resource
from windvane.kinds import core_v1


class EventSeries(Model):
    count: int = 0
    last_observed_time: MicroTime | None = None


class Event(Resource):
    KIND = Kind("events.k8s.io/v1", "Event", "events")
    action: str | None = None
    deprecated_count: int | None = None
    deprecated_first_timestamp: datetime | None = None
    deprecated_last_timestamp: datetime | None = None
    deprecated_source: core_v1.EventSource | None = None
    event_time: MicroTime | None = None
    note: str | None = None
    reason: str | None = None
    regarding: core_v1.ObjectReference | None = None
    related: core_v1.ObjectReference | None = None
    reporting_controller: str | None = None
    reporting_instance: str | None = None
    series: EventSeries | None = None
    type: str | None = None

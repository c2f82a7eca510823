"""The CronJob of kubebuilder's tutorial: `pip install cronsim`, then `windvane run examples/cronjob.py`."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from cronsim import CronSim, CronSimError
from msgspec import Meta as Limits

import windvane as wv
from windvane.kinds.batch_v1 import Job, JobTemplateSpec

SCHEDULED_AT = "batch.example.com/scheduled-at"
LABELS = {"app.kubernetes.io/managed-by": "cronjob"}
Count = Annotated[int, Limits(ge=0)]


class CronJobSpec(wv.Model):
    schedule: str  # five fields, in UTC
    job_template: JobTemplateSpec
    starting_deadline_seconds: Count | None = None
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    suspend: bool = False
    successful_jobs_history_limit: Count = 3
    failed_jobs_history_limit: Count = 1


class CronJobStatus(wv.Model):
    active: tuple[str, ...] = ()
    last_schedule_time: datetime | None = None


class CronJob(wv.Resource):
    KIND = wv.Kind("batch.example.com/v1", "CronJob", "cronjobs", define=True)
    spec: CronJobSpec
    status: CronJobStatus | None = None


def outcome(job: Job) -> str:
    ends = [each.type for each in (job.status.conditions if job.status else ()) if each.status == "True"]
    return next((each for each in ("Complete", "Failed") if each in ends), "Active")


def scheduled_at(job: Job) -> datetime:
    return datetime.fromisoformat(job.metadata.annotations[SCHEDULED_AT])


def around(schedule: str, now: datetime) -> tuple[datetime, datetime]:
    """The schedule's latest time that has come, and its next."""
    try:
        return next(CronSim(schedule, now + timedelta(seconds=1), reverse=True)), next(CronSim(schedule, now))
    except (CronSimError, StopIteration) as error:
        raise wv.Terminal(f"the schedule {schedule!r} is not valid: {error}") from None


def job_for(cron: CronJob, when: datetime) -> Job:
    template = cron.spec.job_template
    given = template.metadata or wv.Meta()
    meta = wv.Meta(
        namespace=cron.key.namespace,
        name=f"{cron.key.name}-{when.timestamp():.0f}",  # the same time gives the same name, so it never runs twice
        labels={**given.labels, **LABELS},
        annotations={**given.annotations, SCHEDULED_AT: when.isoformat()},
    )
    return Job(metadata=meta, spec=template.spec)


def setup(mgr: wv.Manager) -> None:
    crons = mgr.cache(CronJob, "status")
    jobs = mgr.cache(Job, "create", "delete", labels=LABELS)
    by_owner = jobs.index(lambda job: [each.uid for each in job.metadata.owner_references if each.controller])
    mgr.elect("cronjob")

    @mgr.validate(CronJob, "/validate-cronjob")
    async def validate(review: wv.Review[CronJob]) -> None:
        if len(review.object.key.name) > 52:  # a Job's name has room for 63 characters, and we add 11
            raise wv.Denied("the name must be at most 52 characters long")
        try:
            around(review.object.spec.schedule, mgr.now())
        except wv.Terminal as error:
            raise wv.Denied(str(error)) from None

    @mgr.reconciler(crons)
    async def schedule(cron: CronJob) -> wv.Requeue | None:
        spec, now = cron.spec, mgr.now().replace(microsecond=0)
        ours = sorted(await by_owner.get(cron.metadata.uid), key=scheduled_at, reverse=True)
        active = [each for each in ours if outcome(each) == "Active"]
        times = [*map(scheduled_at, ours), cron.status.last_schedule_time if cron.status else None]
        last = max(filter(None, times), default=None)
        await crons.set_status(cron, CronJobStatus(active=tuple(e.key.name for e in active), last_schedule_time=last))

        for end, limit in (
            ("Complete", spec.successful_jobs_history_limit),
            ("Failed", spec.failed_jobs_history_limit),
        ):
            for job in [each for each in ours if outcome(each) == end][limit:]:
                await jobs.delete(job)
        if spec.suspend or cron.deleting:
            return None

        due, upcoming = around(spec.schedule, now)
        fresh = due > (last or cron.metadata.creation_timestamp or now)
        late = (
            spec.starting_deadline_seconds is not None and (now - due).total_seconds() > spec.starting_deadline_seconds
        )
        if fresh and not late and not (active and spec.concurrency_policy == "Forbid"):
            for job in active if spec.concurrency_policy == "Replace" else ():
                await jobs.delete(job)
            await jobs.create(job_for(cron, due), owner=cron)  # it wakes us, and so reaches the status
        return wv.Requeue(after=(upcoming - mgr.now()).total_seconds())


operator = wv.Operator("cronjob", setup)

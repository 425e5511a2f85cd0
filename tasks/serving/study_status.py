"""What needs a study manager's attention. The `status` command, the alerts and the report all show this."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

from data_contracts.schemas import FILES, PARTICIPANTS, RECORDINGS
from tasks.config.model_selection import get_requirements
from tasks.lake.layout import ArrayName
from tasks.lake.model_registry import list_stored_bundles, load_model, read_current_model
from tasks.lake.queries import IS_CURRENT_PROBLEM
from tasks.lake.snapshot import LakeSnapshot
from tasks.serving.mirror import is_mirror_stale
from tasks.storage.filesystem import list_files
from tasks.timeline.recordings import load_recording_infos

MAX_SILENT_DAYS = 3


class SilentUser(NamedTuple):
    """A user whose latest sample is more than `MAX_SILENT_DAYS` old."""

    user_id: str
    last_sample_time: datetime


@dataclass(frozen=True)
class StudyStatus:
    """With a roster, only users who are enrolled today can be silent or unseen."""

    silent_users: tuple[SilentUser, ...]  # The longest silence first.
    unseen_user_ids: tuple[str, ...]
    unenrolled_user_ids: tuple[str, ...]  # They have recordings, but the roster lacks them. This needs no attention.
    quarantined_file_count: int
    failed_file_count: int
    outdated_recording_count: int  # Under another model or policy than the current one, which can decode them.
    is_mirror_stale: bool

    @property
    def needs_attention(self) -> bool:
        return bool(self.list_problems(include_user_ids=False))

    def list_problems(self, *, include_user_ids: bool) -> list[str]:
        """Return one sentence for each kind of problem. None names a file."""

        def format_users(labels: Sequence[str]) -> str:
            return f"{len(labels)} ({', '.join(labels)})" if include_user_ids else str(len(labels))

        silent = [f"{user.user_id} since {user.last_sample_time:%Y-%m-%d}" for user in self.silent_users]
        problems = [
            (silent, f"Users silent for over {MAX_SILENT_DAYS} days: {format_users(silent)}."),
            (self.unseen_user_ids, f"Enrolled users never seen: {format_users(self.unseen_user_ids)}."),
            (self.quarantined_file_count, f"Quarantined files: {self.quarantined_file_count}."),
            (self.failed_file_count, f"Failed files: {self.failed_file_count}."),
            (
                self.outdated_recording_count,
                f"Recordings under an older model or policy: {self.outdated_recording_count}.",
            ),
            (self.is_mirror_stale, "The PostgreSQL mirror is behind the lake."),
        ]
        return [text for is_present, text in problems if is_present]

    def to_json(self) -> dict[str, Any]:
        """Return the output of `status --json`."""
        return {
            "needs_attention": self.needs_attention,
            "silent_users": [
                {"user_id": user.user_id, "last_sample_time": user.last_sample_time.isoformat()}
                for user in self.silent_users
            ],
            "unseen_user_ids": list(self.unseen_user_ids),
            "unenrolled_user_ids": list(self.unenrolled_user_ids),
            "quarantined_file_count": self.quarantined_file_count,
            "failed_file_count": self.failed_file_count,
            "outdated_recording_count": self.outdated_recording_count,
            "is_mirror_stale": self.is_mirror_stale,
        }


def read_study_status(snapshot: LakeSnapshot, now: datetime) -> StudyStatus:
    """Read the status of the lake at the time `now`, which is in UTC."""
    users = snapshot.scan_table(RECORDINGS).group_by("user_id").agg(last_time=pl.max("end_time")).collect()
    roster = snapshot.scan_table(PARTICIPANTS).select(*PARTICIPANTS.schema).collect()
    unenrolled = users.join(roster, on="user_id", how="anti") if len(roster) else users.clear()
    if len(roster):
        today = now.date()
        enrolled = roster.filter(
            pl.col("start_date").fill_null(today) <= today, pl.col("end_date").fill_null(today) >= today
        )
        users = enrolled.select("user_id").join(users, on="user_id", how="left")
    silent = users.filter(pl.col("last_time") < now - timedelta(MAX_SILENT_DAYS)).sort("last_time", "user_id")
    problems = snapshot.scan_table(FILES).filter(IS_CURRENT_PROBLEM, ~pl.col("is_partner")).select("status").collect()
    return StudyStatus(
        silent_users=tuple(map(SilentUser._make, silent.iter_rows())),
        unseen_user_ids=tuple(users.filter(pl.col("last_time").is_null())["user_id"].sort()),
        unenrolled_user_ids=tuple(unenrolled["user_id"].sort()),
        quarantined_file_count=len(problems.filter(status="quarantined")),
        failed_file_count=len(problems.filter(status="failed")),
        outdated_recording_count=_count_outdated_recordings(snapshot),
        is_mirror_stale=is_mirror_stale(snapshot),
    )


def _count_outdated_recordings(snapshot: LakeSnapshot) -> int:
    """Exclude those with expired samples, or with a rate or sensors that the model rejects: no backfill clears them."""
    lake = snapshot.lake
    if not (current := read_current_model(lake)):
        return 0
    (bundle,) = (bundle for bundle in list_stored_bundles(lake) if bundle.bundle_id == current.bundle_id)
    outdated = snapshot.scan_table(RECORDINGS).filter(
        (pl.col("model_id") != bundle.model_id)
        | (pl.col("classes") != ", ".join(bundle.classes))
        | (pl.col("policy_id") != current.policy_id)
    )
    if not (recordings := load_recording_infos(outdated.drop("quarter_hours").collect())):
        return 0
    requirements = get_requirements(load_model(lake, current)[0])
    arrays = filter(None, (ArrayName.from_path(file.path) for file in list_files(lake.root / "samples")))
    samples_ids = {array.name for array in arrays}
    return sum(1 for r in recordings if r.samples_id in samples_ids and r.meets_requirements(requirements))

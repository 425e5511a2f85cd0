"""One task per gesture stage. A file's features are small, so they are passed in memory."""

from tasks.execution.config import Validator
from tasks.gestures import discovery, publishing
from tasks.gestures.loading import SequenceLoadResult
from tasks.lake.file_versions import PendingFile, Reason
from tasks.prefect_tasks.decorators import define_task, is_last_try


def _validate_file(
    config: discovery.GestureConfig, file: PendingFile, validator: Validator
) -> SequenceLoadResult | Reason:
    return publishing.validate_file(config, file, validator, is_last_try())


PREPARE = define_task("prepare")(discovery.select_gesture_files)
VALIDATE = define_task("validate")(_validate_file)
PREDICT = define_task("predict")(publishing.predict_file)
PUBLISH = define_task("publish")(publishing.publish_file)

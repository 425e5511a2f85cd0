"""The training task."""

from tasks.prefect_tasks.decorators import define_task
from tasks.training.training import train_bundle

TRAIN = define_task("train")(train_bundle)

"""The pipeline's tasks. Only `tasks.prefect_tasks.activity` and `tasks.prefect_tasks.gestures` import Prefect."""

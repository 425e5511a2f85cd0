"""Prefect flows, settings and the command line."""

from flows.environment import disable_telemetry

# The only effect of an import. A worker imports a flow's module directly, and Prefect reads these variables then.
disable_telemetry()

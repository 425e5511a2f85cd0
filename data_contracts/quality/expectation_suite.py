"""Validation of a batch of metrics with a Great Expectations suite."""

import threading
from collections.abc import Sequence
from typing import Any

from data_contracts.quality.contract import Contract

# Great Expectations keeps its current context in a global, and mixes up the results of concurrent calls.
_CONTEXT_LOCK = threading.Lock()


def validate_batch(batch: Sequence[object], contracts: Sequence[Contract]) -> list[str | None]:
    """Return the first violation of each metrics object in `batch`, or None, as `find_first_violation` does."""
    if not batch:
        return []
    with _CONTEXT_LOCK:
        results = _run_suite(batch, contracts)
    violations: list[set[int]] = [set() for _ in batch]
    for result in results:
        if "unexpected_index_list" not in result.result:
            raise RuntimeError(f"Great Expectations returned no result: {result.exception_info}")
        contract_index = result.expectation_config.meta["contract"]
        for row_index in result.result["unexpected_index_list"]:
            if contracts[contract_index].applies_to(batch[row_index]):
                violations[row_index].add(contract_index)
    return [
        contracts[min(contract_indices)].format_violation(metrics) if contract_indices else None
        for metrics, contract_indices in zip(batch, violations, strict=True)
    ]


def _run_suite(batch: Sequence[object], contracts: Sequence[Contract]) -> list[Any]:
    # Imported here because the imports take seconds, and only the flows need them.
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )
    from great_expectations.expectations import ExpectColumnValuesToBeBetween, ExpectColumnValuesToNotBeNull

    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(config, mode="ephemeral")
    # A column per contract, since two contracts may bound one metric.
    columns = {f"{index}:{contract.measure}": contract for index, contract in enumerate(contracts)}
    suite = gx.ExpectationSuite(
        name="recording contracts",
        expectations=[
            expectation
            for index, (column, contract) in enumerate(columns.items())
            for expectation in (
                # The range expectation alone accepts NaN.
                ExpectColumnValuesToNotBeNull(column=column, meta={"contract": index}),
                ExpectColumnValuesToBeBetween(
                    column=column, min_value=contract.low, max_value=contract.high, meta={"contract": index}
                ),
            )
        ],
    )
    frame = pd.DataFrame(
        {name: [getattr(metrics, contract.measure) for metrics in batch] for name, contract in columns.items()},
        dtype=float,
    )
    asset = context.data_sources.add_pandas("lake").add_dataframe_asset("metrics")
    metrics_batch = asset.add_batch_definition_whole_dataframe("batch").get_batch({"dataframe": frame})
    return list(metrics_batch.validate(suite, result_format="COMPLETE").results)

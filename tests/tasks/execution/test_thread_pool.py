import threading

from tasks.execution.thread_pool import map_parallel


def test_large_items_run_on_the_calling_thread_and_results_keep_their_order():
    def report_thread(item):
        return item, threading.current_thread() is threading.main_thread()

    results = map_parallel(report_thread, [9, 1, 8, 2], "", lambda item: item * 200_000, max_workers=2)
    assert results == [(9, True), (1, False), (8, True), (2, False)]

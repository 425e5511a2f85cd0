"""The exact Viterbi algorithm, vectorized across blocks of steps.

A Python loop over steps would dominate the decoding time, so the n steps are divided into about √n blocks. The first
pass computes each block's best score between every pair of states. Chaining these gives the scores at the start of
each block, from which the second pass computes the scores at every step.
"""

import math

import numpy as np
from numpy.typing import NDArray

# The cost of the first pass is cubic in the state count, so a single block is faster above this limit.
_MAX_STATES_FOR_BLOCKS = 14
_BACKTRACK_WINDOW_STEPS = 257


def find_best_path(emissions: NDArray[np.float64], transitions: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the most probable state at each step, for a uniform initial distribution.

    Args:
        emissions: Log-probabilities of shape (steps, states).
        transitions: Log-probabilities of shape (source state, target state).
    """
    transition_count = len(emissions) - 1
    state_count = len(transitions)
    block_count = max(math.isqrt(2 * transition_count), 1) if state_count <= _MAX_STATES_FOR_BLOCKS else 1
    block_size = -(-transition_count // block_count)
    padded = np.zeros((block_count * block_size, state_count))
    padded[:transition_count] = emissions[1:]
    blocks = padded.reshape(block_count, block_size, state_count).transpose(1, 2, 0).copy()  # (step, state, block)

    scores = np.empty((block_size + 1, state_count, block_count))
    scores[0] = _compute_block_start_scores(emissions[0], blocks, transitions)
    for step, emission in enumerate(blocks):
        scores[step + 1] = (scores[step][:, None] + transitions[:, :, None]).max(axis=0) + emission
    scores_by_step = scores[1:].transpose(2, 0, 1).reshape(-1, state_count)[:transition_count]
    return _backtrack_path(np.concatenate([emissions[:1], scores_by_step]), transitions)


def _compute_block_start_scores(
    initial_scores: NDArray[np.float64], blocks: NDArray[np.float64], transitions: NDArray[np.float64]
) -> NDArray[np.float64]:
    if blocks.shape[2] == 1:
        return initial_scores[:, None]
    transfer = transitions.T[:, :, None] + blocks[0][:, None]  # (target state, source state, block)
    for emission in blocks[1:]:
        transfer = (transfer[:, None] + transitions[:, :, None, None]).max(axis=0) + emission[:, None]
    start_scores = [initial_scores]
    for block_transfer in transfer.transpose(2, 0, 1)[:-1]:
        start_scores.append((block_transfer + start_scores[-1]).max(axis=1))
    return np.stack(start_scores, axis=1)


def _backtrack_path(scores: NDArray[np.float64], transitions: NDArray[np.float64]) -> NDArray[np.intp]:
    """Backtrack one run per iteration, because state changes are rare."""
    path = np.empty(len(scores), dtype=np.intp)
    end_index = len(scores)
    state = int(scores[-1].argmax())
    while end_index:
        start_index = max(end_index - _BACKTRACK_WINDOW_STEPS, 0)
        predecessors = (scores[start_index : end_index - 1] + transitions[:, state]).argmax(axis=1)
        changes = np.flatnonzero(predecessors != state)
        path[start_index:end_index] = state
        if len(changes):
            end_index = start_index + int(changes[-1]) + 1
            state = int(predecessors[changes[-1]])
        else:
            end_index = start_index + 1 if start_index else 0
    return path

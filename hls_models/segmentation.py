"""Segmentation of one recording, from samples to records."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from hls_models.blockwise import encode_blocks, fuse_blocks, infer_blocks
from hls_models.core.bundle import Bundle
from hls_models.core.paging import SeriesBlock
from hls_models.core.policy import Policy
from hls_models.core.records import Record
from hls_models.core.runtime import Runtime
from hls_models.core.series import Series
from hls_models.decoding.lbsa import fuse_scales
from hls_models.decoding.trl import decode_records
from hls_models.execution.spooling import open_spool
from hls_models.inference import check_stretches, encode_stretches, infer_posteriors


@dataclass(frozen=True, eq=False)
class InferenceResult:
    """The decoder inputs of one recording, on which policies are evaluated without repeating inference."""

    posteriors: Mapping[str, Sequence[Series]]  # By scale.
    motion: Sequence[Series]
    classes: Sequence[str]

    def decode_records(self, policy: Policy) -> list[Record]:
        """Apply LBSA and TRL, and return the records in time order."""
        return decode_records(fuse_scales(self.posteriors, policy), self.motion, self.classes, policy)


def segment(
    stretches: Sequence[Series], bundle: Bundle, policy: Policy | None = None, runtime: Runtime | None = None
) -> list[Record]:
    """Return the records of one recording in time order.

    Each stretch is (samples, 6) at 100 Hz, without gaps: acceleration x, y, z in m/s² with gravity, then
    angular velocity x, y, z in rad/s. Unless `bundle.requires_gyroscope`, a stretch may also be (samples, 3).
    Rates and units are not validated; `tasks.api` validates them.
    """
    check_stretches(stretches, requires_gyroscope=bundle.requires_gyroscope)
    return segment_blocks((SeriesBlock(stretch, starts_stretch=True) for stretch in stretches), bundle, policy, runtime)


def segment_blocks(
    samples: Iterable[SeriesBlock], bundle: Bundle, policy: Policy | None = None, runtime: Runtime | None = None
) -> list[Record]:
    """Like `segment`, for consecutive blocks of `samples`. Long intermediate series are kept in temporary files."""
    policy = policy or bundle.policy
    runtime = runtime or Runtime.choose()
    with ExitStack() as exit_stack:

        def spool_blocks(batches: Iterable[Sequence[SeriesBlock]]) -> list[Series]:
            spool = exit_stack.enter_context(open_spool())
            for blocks in batches:
                spool.append_blocks(blocks)
            return spool.get_stretches()

        features = exit_stack.enter_context(open_spool())
        motion = exit_stack.enter_context(open_spool())
        for feature_blocks, motion_blocks in encode_blocks(samples, bundle, runtime):
            features.append_blocks(feature_blocks)
            motion.append_blocks(motion_blocks)
        posteriors = {
            scale: spool_blocks(infer_blocks(features.get_stretches(), bundle, scale, runtime))
            for scale in bundle.scale_names
        }
        fused = spool_blocks(fuse_blocks(posteriors, bundle, policy))
        return decode_records(fused, motion.get_stretches(), bundle.classes, policy)


def infer_all_scales(stretches: Sequence[Series], bundle: Bundle, runtime: Runtime) -> InferenceResult:
    """Compute the posteriors of every scale of `bundle`, in memory."""
    encoding = encode_stretches(stretches, bundle, runtime)
    posteriors = {scale: infer_posteriors(encoding.features, bundle, scale, runtime) for scale in bundle.scale_names}
    return InferenceResult(posteriors, encoding.motion, bundle.classes)

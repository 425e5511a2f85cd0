"""The interface between a file format and the rest of the reader."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from data_contracts.devices.export_grouping import Export
from data_contracts.devices.profiles import Profile
from data_contracts.io.input_file import BLOCK_BYTES, InputFile
from data_contracts.signals.raw_samples import SampleBlock
from data_contracts.timing.timestamp_parsing import TimezoneLookup


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of a format reader, other than the files."""

    profiles: Sequence[Profile]  # Those of the reader's format; never empty.
    get_timezone: TimezoneLookup = lambda _: None  # The zone of timestamps that have no UTC offset.
    start_ms: int | None = None  # The time of the first sample, if the user gives it.
    block_bytes: int = BLOCK_BYTES  # Bounds memory use, and never changes a result.


@dataclass(frozen=True)
class SampleStream:
    """An export that is parsed as its blocks are consumed, once."""

    profile: Profile
    blocks: Iterable[SampleBlock]
    has_relative_time: bool = False  # The blocks' times have an arbitrary origin. Otherwise they are Unix times.
    start_ms: int | None = None  # The time of the first sample, if the export states it apart from its clock.


@dataclass(frozen=True)
class FormatReader:
    """The functions that read one file format. Both raise `RefusedError` for a file that they cannot read."""

    format: str  # The `format` of its profiles.
    description: str
    detect: Callable[[InputFile], bool]  # By content. It reads only the start of a file, or a zip's directory.
    open_stream: Callable[[Export[InputFile], ReadOptions], SampleStream]

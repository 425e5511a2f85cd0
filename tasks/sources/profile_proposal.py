"""`inspect --write-profile`: the proposal for a file, a directory or a zip, and its report."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from data_contracts.devices.profiles import load_profile
from data_contracts.errors import OptionError, RefusedError
from data_contracts.io.file_names import is_candidate
from data_contracts.io.input_file import InputFile, open_zip_members
from data_contracts.readers.proposal.profile_proposal import ProfileProposal, propose_profile
from tasks.storage.filesystem import open_atomic, parse_path


@dataclass(frozen=True)
class ProposalReport:
    """The output of `inspect --write-profile`."""

    lines: list[str]
    is_usable: bool  # The profile was written, and is valid without edits.


def write_proposed_profile(location: str, output_location: str) -> ProposalReport:
    """Propose a profile for the export at `location`, and write it to `output_location`."""
    path = parse_path(location)
    output_path = parse_path(output_location)
    if output_path.suffix.lower() != ".toml" or output_path.resolve() == path.resolve():
        raise OptionError(f"--write-profile {output_location} must name a .toml file other than the export.")
    try:
        proposal = _propose_for_path(path, output_path.stem)
    except RefusedError as error:
        return ProposalReport([f"No profile was written. {error}"], is_usable=False)
    with open_atomic(output_path) as file:
        file.write("\n".join([*proposal.lines, ""]).encode())
    lines = [f"Wrote {output_location}:", *(f"  {line}" for line in proposal.lines), ""]
    lines += [f"Could not tell: {description}" for description in proposal.unresolved]
    try:
        load_profile(output_path)
    except OptionError:
        return ProposalReport([*lines, "Complete the profile before you use it."], is_usable=False)
    command = shlex.join(["hls-har", "inspect", location, "--profile", output_location])
    return ProposalReport([*lines, f"The data cannot show the axes' signs. Check the profile with: {command}"], True)


def _propose_for_path(path: Path, name: str) -> ProfileProposal:
    if path.is_dir():
        files = (InputFile.from_path(item) for item in path.iterdir() if item.is_file() and is_candidate(item.name))
        return propose_profile(_select_file(files), name)
    file = InputFile.from_path(path)
    if file.suffix != ".zip":
        return propose_profile(file, name)
    with open_zip_members(file) as members:
        return propose_profile(_select_file(members.values()), name)


def _select_file(files: Iterable[InputFile]) -> InputFile:
    """Return the largest file that is named for an accelerometer, or else the largest."""
    if file := max(files, key=lambda file: ("acc" in file.name.casefold(), file.size_bytes), default=None):
        return file
    raise RefusedError("The directory or zip has no file.")

"""A corpus's optional `corpus.toml`."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from data_contracts.errors import OptionError
from data_contracts.io.text import read_toml

METADATA_FILE_NAME = "corpus.toml"


class CorpusMetadata(BaseModel, extra="forbid", frozen=True):
    """The terms of a corpus, and the classes that occur in its recordings without being annotated."""

    license: str = ""
    credit: str = ""
    unannotated_classes: tuple[str, ...] = ()
    is_fully_annotated: bool = False  # For `train --from`: background also excludes the classes that no row names.


def read_corpus_metadata(directory: Path) -> CorpusMetadata:
    """Read the `corpus.toml` in `directory`, if there is one. Raise `OptionError` if it is invalid."""
    path = next((path for path in directory.glob("*") if path.name.casefold() == METADATA_FILE_NAME), None)
    try:
        return CorpusMetadata.model_validate(read_toml(path) if path else {})
    except ValidationError as error:
        raise OptionError.from_validation_error(str(path), error) from error

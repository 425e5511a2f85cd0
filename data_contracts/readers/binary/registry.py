"""The binary formats, in the order of detection."""

from data_contracts.readers.binary.cwa import CWA_READER
from data_contracts.readers.binary.edf.reader import EDF_READER
from data_contracts.readers.binary.empatica import EMPATICA_READER
from data_contracts.readers.binary.geneactiv import GENEACTIV_READER
from data_contracts.readers.binary.gt3x.reader import GT3X_READER
from data_contracts.readers.format_reader import FormatReader

BINARY_READERS: tuple[FormatReader, ...] = (CWA_READER, GENEACTIV_READER, GT3X_READER, EMPATICA_READER, EDF_READER)

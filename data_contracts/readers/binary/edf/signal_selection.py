"""Selection of a sensor's three signals, by label and physical dimension."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_contracts.devices.profiles import SensorColumns
from data_contracts.errors import RefusedError
from data_contracts.readers.binary.edf.header import EdfSignal
from data_contracts.signals.raw_samples import SensorName
from data_contracts.signals.recording import GRAVITY

# By the letters and digits of a dimension, so `m/s^2` and `m/s²` are both `ms2`.
_SI_PER_UNIT: dict[SensorName, dict[str, float]] = {
    "acc": {"g": GRAVITY, "mg": GRAVITY / 1e3, "ug": GRAVITY / 1e6, "ms2": 1, "mss": 1, "msec2": 1},
    "gyro": {
        **dict.fromkeys(("degs", "degsec", "degrees", "degreess", "dps"), math.radians(1)),
        **dict.fromkeys(("mdps", "mdegs"), math.radians(1e-3)),
        **dict.fromkeys(("rads", "radsec"), 1),
    },
}
# A magnetometer's dimension may be G or mG, for gauss.
_OTHER_QUANTITY = re.compile("mag|lin|grav|user|free|^m[ _-]?[xyz]$")
_IGNORED_WORDS = re.compile("acc(?:el(?:eration|erometer)?)?|gyro?(?:scope)?|axis|^[ag](?=[xyz]$)")
_AXIS = re.compile("(?<![a-z])[xyz](?![a-z])")


@dataclass(frozen=True, eq=False)
class SensorSignals:
    """The x, y and z signals of a sensor. `gains` and `offsets` have shape (3, 1), and give the profile's unit."""

    signals: list[EdfSignal]
    gains: NDArray[np.float32]
    offsets: NDArray[np.float32]

    @property
    def sample_count(self) -> int:
        return self.signals[0].sample_count


def select_signals(signals: Sequence[EdfSignal], name: SensorName, columns: SensorColumns) -> SensorSignals | None:
    """Return the signals that `columns` names, or else the only ones that fit `name`. Return None if none does."""
    named = [[signal for signal in signals if signal.label.casefold() == label.casefold()] for label in columns.columns]
    is_named = all(named)
    by_axis = named if is_named else [[signal for signal in signals if _fits(signal, name, axis)] for axis in "xyz"]
    if not all(by_axis):
        return None
    remedy = f'Write a profile with extends="edf" that gives three labels in {name}.columns, and {name}.unit.'
    selected = [signal for candidates in by_axis for signal in candidates]
    labels = ", ".join(signal.label for signal in selected[:9])
    if len(selected) > 3:
        raise RefusedError(f"The EDF file has several {name} signals for an axis ({labels}). {remedy}")
    if len({signal.sample_count for signal in selected}) > 1:
        raise RefusedError(f"The EDF signals {labels} have different sampling rates. Export them at one rate.")
    si_per_profile_unit = _SI_PER_UNIT[name][_normalize_dimension(columns.unit)]
    scales = []
    for signal in selected:
        dimension = signal.fields["dimension"]
        si_per_unit = _SI_PER_UNIT[name].get(_normalize_dimension(dimension))
        if si_per_unit is None and not is_named:
            raise RefusedError(f"The EDF signal {signal.label!r} has the unknown dimension {dimension!r}. {remedy}")
        scales.append(np.multiply(signal.parse_scale(), (si_per_unit or si_per_profile_unit) / si_per_profile_unit))
    return SensorSignals(selected, *np.array(scales, np.float32).T[:, :, None])


def _fits(signal: EdfSignal, name: SensorName, axis: str) -> bool:
    label = signal.label.casefold()
    if (
        not signal.sample_count
        or _OTHER_QUANTITY.search(label)
        or _AXIS.findall(_IGNORED_WORDS.sub(" ", label)) != [axis]
    ):
        return False
    return _normalize_dimension(signal.fields["dimension"]) in _SI_PER_UNIT[name] or name[:3] in label


def _normalize_dimension(dimension: str) -> str:
    # The header is decoded as Latin-1, in which the lead byte of a UTF-8 symbol is dropped here.
    return re.sub("[^a-z0-9]", "", dimension.replace("²", "2").replace("°", "deg").replace("µ", "u").lower())

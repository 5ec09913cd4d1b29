"""What users can set about events, and its checks."""

from dataclasses import dataclass
from numbers import Real

from gpu_ikl.errors import InputError
from gpu_ikl.events.zones import Zone

MAX_SECONDS = 3600
MAX_SIZE = 100_000


@dataclass(frozen=True)
class EventSettings:
    """Sizes are in pixels and times in seconds.

    Args:
        min_size: ignore objects whose box is shorter than this both ways. 0 keeps all that the
            model finds.
        min_duration: how long one object must be seen to count as motion.
        merge_gap: motion that resumes within this time continues the event.
        padding: added before and after each event.
        zones: where to look, and where not to.
    """

    min_size: int = 0
    min_duration: float = 0.5
    merge_gap: float = 1.0
    padding: float = 0.0
    zones: tuple[Zone, ...] = ()

    def __post_init__(self) -> None:
        self._check_number("min_size", int, MAX_SIZE, "pixels")
        for name in ("min_duration", "merge_gap", "padding"):
            self._check_number(name, float, MAX_SECONDS, "seconds")
        zones = self.zones
        if not isinstance(zones, tuple | list) or not all(isinstance(z, Zone) for z in zones):
            raise InputError(f"zones must be a list of Zone, not {zones!r}")
        object.__setattr__(self, "zones", tuple(zones))

    def _check_number(self, name: str, kind: type, most: int, unit: str) -> None:
        value = getattr(self, name)
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and 0 <= value <= most and kind(value) == value):
            whole = "whole " if kind is int else ""
            raise InputError(
                f"an event's {name} must be a {whole}number of {unit} from 0 to {most}, "
                f"not {value!r}"
            )
        object.__setattr__(self, name, kind(value))

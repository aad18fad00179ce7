"""The types that describe a benchmark row, and measurements that several rows share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from environment import Conditions, Environment, MeasurementError, Sample, open_environment

Measurement = Callable[[Environment], Sample]


@dataclass(frozen=True)
class Metric:
    key: str  # The key of this metric in a Sample.
    title: str
    unit: str
    goal: float | None = None  # A ratio to the best peer; with no peer, an upper bound.
    charted: bool = False

    @property
    def higher_is_better(self) -> bool:
        return self.unit.endswith(("/s", "%"))


@dataclass(frozen=True)
class Row:
    """Systems whose names start with "farpool" are compared with all the others."""

    name: str
    metrics: list[Metric]
    systems: dict[str, Measurement]
    conditions: Conditions = Conditions()
    max_repeats: int = 1000


def take_sample(row: Row, system: str, build: Path, parent: Path, seconds: float) -> Sample:
    """Measures `system` once, in a new environment under the directory `parent`."""
    try:
        with open_environment(build, parent, seconds, row.conditions) as environment:
            return row.systems[system](environment)
    except MeasurementError as error:
        raise MeasurementError(f"{row.name}, {system}, {build.name}: {error}") from error


def is_farpool(system: str) -> bool:
    return system.startswith("farpool")


def measure_c_client(mode: str, **options: object) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_farpoold()
        return environment.run_driver("farpool_c", mode, **options)
    return measure


def measure_python_client(mode: str) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_farpoold()
        return environment.run_python_driver(mode)
    return measure


def add_bandwidth(measurement: Measurement, size: int) -> Measurement:
    """Adds mb_per_s. Each byte counts twice: sent and received, or encrypted and decrypted."""
    def measure(environment: Environment) -> Sample:
        sample = measurement(environment)
        return sample | {"mb_per_s": 2 * size * sample["per_s"] / 1e6}
    return measure

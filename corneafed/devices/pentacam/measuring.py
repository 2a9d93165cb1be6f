"""Adds to each case the values in its maps, and the indices that its screen prints.

A reading depends on one file and the site's settings alone, as a private run needs, and is cached
by that file's content. One that fails is absent, and a warning gives the cause.
"""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from corneafed.common.arrays import Floats
from corneafed.common.batches import batched
from corneafed.common.errors import InputError
from corneafed.common.processes import map_on_every_core
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, pack, unpack
from corneafed.cornea.value_map import VALUE_INPUTS, ValueMap
from corneafed.data.cases import Case, Eye, ImageInput
from corneafed.data.exports.export import Export, Finding, LeftOut
from corneafed.data.exports.files import ExportFiles
from corneafed.data.exports.images import ImageFile, open_image
from corneafed.data.exports.quantities import INDICES
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.summaries import save_summaries
from corneafed.devices.map_faults import map_or_fault
from corneafed.devices.pentacam.map_reading import Reading, UnreadableError
from corneafed.devices.pentacam.matrices import MatrixMap
from corneafed.devices.pentacam.reader import FAILED_QUALITY
from corneafed.devices.pentacam.screen import Screen, ScreenMap
from corneafed.devices.pentacam.settings import PentacamSettings

T = TypeVar("T")
_METHOD = "readings-3"  # increment when a reader changes, to invalidate cached readings
_BATCH = 32  # cases


class _CachedReading(Spec):
    """A `Reading` that has been checked, with each map as `ValueMap.central`."""

    maps: dict[str, Floats] = {}
    indices: dict[str, float] = {}
    eye: Eye | None = None
    failed_quality: str | None = None
    failures: dict[str, str] = {}


@dataclass(frozen=True)
class _Source:
    """One file of a case, and the maps that the case takes from it."""

    key: str
    read: Callable[[], Reading]
    maps: tuple[str, ...]


def measure_exams(
    export: Export,
    export_settings: ExportSettings,
    inputs: Collection[str],
    resources: Resources,
    *,
    original: Callable[[ImageInput], ImageInput] = lambda image: image,
) -> Export:
    """Reads the maps' values among `inputs`, and the indices that a case has from nowhere else.

    `original` gives a case's image as the reader made it, for a task that has wrapped it.
    """
    settings = PentacamSettings(**dict(export_settings))
    maps = [name for name, values in VALUE_INPUTS.items() if values in inputs]
    indices = [name for name in INDICES if name in inputs]
    cases, problems = [], list(export.problems)
    left_out, warnings = list(export.left_out), list(export.warnings)
    examples = [Screen(p, "`scales_from`") for p in settings.examples(ExportFiles(settings.folder))]

    def images(case: Case) -> dict[str, ImageInput]:
        return {name: original(case.images[name]) for name in VALUE_INPUTS if case.has(name)}

    def sources(case: Case) -> list[_Source]:
        return list(_sources(images(case), maps, settings, examples))

    every_map = (image for case in export.cases for image in images(case).values())
    summaries = (each.matrices.summary for each in every_map if isinstance(each, MatrixMap))
    save_summaries(summaries, resources.cache)
    with resources.progress("Reading the maps' values", len(export.cases)) as advance:
        for batch in batched(export.cases, _BATCH):
            for case, readings in zip(batch, _read(batch, sources, resources), strict=True):
                outcome = _Outcome(case, [], [])
                for source, reading in readings:
                    outcome.add(source, reading, indices)
                problems += [Finding.at(case.origin, cause) for cause in outcome.problems]
                warnings += [Finding(case.origin, cause) for cause in outcome.warnings]
                if outcome.failed_quality and settings.failed_quality == "leave-out":
                    left_out.append(LeftOut(case.origin, case.patient, FAILED_QUALITY))
                else:
                    cases.append(outcome.case)
            advance(len(batch))
    return replace(
        export,
        cases=tuple(cases),
        left_out=tuple(left_out),
        problems=tuple(dict.fromkeys(problems)),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def crop_values(file: ImageFile, name: str, resources: Resources) -> ValueMap | None:
    """A cropped map's values by its own numbers, if it can be read as the map `name`."""
    source = _crop_source(file, name, None)
    reading = _readings([source], resources)[source.key]
    if isinstance(reading, InputError) or name not in reading.maps:
        return None
    return ValueMap(name, reading.maps[name])


@dataclass
class _Outcome:
    """One case, as its readings are added to it."""

    case: Case
    problems: list[str]
    warnings: list[str]
    failed_quality: bool = False

    def add(
        self, source: _Source | None, reading: _CachedReading | InputError, indices: Collection[str]
    ) -> None:
        case = self.case
        if isinstance(reading, InputError) or source is None:
            self.problems.append(str(reading))
            return
        if case.eye and reading.eye and case.eye != reading.eye:
            self.problems.append(f"its eye is {case.eye}, but its screen says {reading.eye}")
            return
        if reading.failed_quality:
            self.failed_quality = True
            self.warnings.append(f"it {FAILED_QUALITY}, with the status '{reading.failed_quality}'")
        absent = [name for name in indices if name not in case.numbers]
        self.warnings += [
            f"its {name}{' map has no values' if name in VALUE_INPUTS else ' is not read'}: {cause}"
            for name, cause in reading.failures.items()
            if name in (*source.maps, *absent)
        ]
        numbers = {name: reading.indices[name] for name in absent if name in reading.indices}
        images = {
            VALUE_INPUTS[name]: ValueMap(name, reading.maps[name])
            for name in source.maps
            if name in reading.maps
        }
        eye = ["eye"] if reading.eye and not case.eye else []
        self.case = replace(
            case,
            images={**case.images, **images},
            numbers={**case.numbers, **numbers},
            eye=case.eye or reading.eye,
            derived=case.derived.union(images, numbers, eye),
        )


def _read(
    cases: Sequence[Case], sources_of: Callable[[Case], list[_Source]], resources: Resources
) -> list[list[tuple[_Source | None, _CachedReading | InputError]]]:
    """For each case, its sources' readings. A file that cannot be opened gives its error."""
    listed = [_attempt(partial(sources_of, case)) for case in cases]
    readings = _readings([s for own in listed if isinstance(own, list) for s in own], resources)
    return [
        [(each, readings[each.key]) for each in own] if isinstance(own, list) else [(None, own)]
        for own in listed
    ]


def _readings(
    sources: Sequence[_Source], resources: Resources
) -> dict[str, _CachedReading | InputError]:
    """By key, from the cache where it has them."""
    by_key = {source.key: source for source in sources}
    cached = resources.cache.get(_METHOD, by_key)
    new = [source for key, source in by_key.items() if key not in cached]
    results = map_on_every_core(lambda source: _attempt(lambda: _checked(source.read())), new)
    readings = dict(zip((source.key for source in new), results, strict=True))
    fresh = {key: pack(it) for key, it in readings.items() if isinstance(it, _CachedReading)}
    resources.cache.put(_METHOD, fresh)
    return readings | {key: unpack(_CachedReading, packed) for key, packed in cached.items()}


def _attempt(work: Callable[[], T]) -> T | InputError:
    try:
        return work()
    except InputError as error:
        return error


def _sources(
    images: Mapping[str, ImageInput],
    wanted: Collection[str],
    settings: PentacamSettings,
    examples: Sequence[Screen],
) -> Iterator[_Source]:
    on_screen = {name: image for name, image in images.items() if isinstance(image, ScreenMap)}
    scales = {str(name): numbers for name, numbers in settings.scales.items()}
    if on_screen:
        screen = next(iter(on_screen.values())).screen
        maps = tuple(name for name in on_screen if name in wanted)
        yield _Source(_key(screen.digest, scales), partial(screen.read, scales), maps)
    for name, image in images.items():
        if name in wanted and isinstance(image, MatrixMap):
            yield _Source(image.digest(), partial(_from_matrices, image), (name,))
        elif name in wanted and isinstance(image, ImageFile):
            bar = (examples[0], scales[name]) if name in scales else None
            yield _crop_source(image, name, bar)


def _crop_source(file: ImageFile, name: str, bar: tuple[Screen, Sequence[float]] | None) -> _Source:
    key = _key(file.digest(), name, bar and (bar[0].digest, bar[1]))
    return _Source(key, partial(_from_crop, file, name, bar), (name,))


def _key(*parts: object) -> str:
    return hashlib.sha256(str(parts).encode()).hexdigest()


def _from_matrices(image: MatrixMap) -> Reading:
    return Reading({image.name: image.matrices.values(image.name)})


def _from_crop(file: ImageFile, name: str, bar: tuple[Screen, Sequence[float]] | None) -> Reading:
    """The map's own numbers come first. `bar` is an example screen, and the numbers on its bar."""
    from corneafed.devices.pentacam.cropped.disc import locate_disc  # OpenCV is slow to import
    from corneafed.devices.pentacam.cropped.reader import NoNumbersError, read_cropped_map

    image = open_image(file.path, file.origin)
    try:
        try:
            return Reading({name: read_cropped_map(image, name)})
        except NoNumbersError:
            if bar is None:
                raise
            disc = locate_disc(image)
            return Reading({name: bar[0].through_bar(name, bar[1], disc.pixels, disc.diameter)})
    except UnreadableError as error:
        return Reading(failures={name: str(error)})


def _checked(reading: Reading) -> _CachedReading:
    """Drops what no cornea could give."""
    maps, failures = {}, dict(reading.failures)
    for name, values in reading.maps.items():
        if isinstance(checked := map_or_fault(name, values), str):
            failures[name] = checked
        else:
            maps[name] = checked.central
    faults = {name: INDICES[name].fault(value) for name, value in reading.indices.items()}
    return _CachedReading(
        maps=maps,
        indices={name: value for name, value in reading.indices.items() if not faults[name]},
        eye=reading.eye,
        failed_quality=reading.failed_quality,
        failures=failures | {name: f"it {fault}" for name, fault in faults.items() if fault},
    )

"""The files of synthetic exams, as a clinic would have them."""

from functools import cache

from corneafed.simulation.synthetic.printing import STYLES, print_map
from tests.devices.pentacam import device

# A cone's. A model of few patients needs them all.
INDICES = {"k1": "49.3", "k2": "51.1", "kmean": "50.2", "kmax": "58.1", "astigmatism": "1.8"}
INDICES |= {"thinnest": "411", "pachy_apex": "430", "acd": "3.6", "eccentricity": "0.96"}


@cache
def _printed(severity, person, eye):
    maps = device.topography(severity, person).maps()
    return {name: print_map(name, values, STYLES[0], eye=eye) for name, values in maps.items()}


def crops(folder, name="p1_{map}", *, severity=1.0, person=0, eye="OD"):
    """Write four cropped maps, and return their paths by map. `name` may use `map` and `n`."""
    paths = {}
    for n, (each, image) in enumerate(_printed(severity, person, eye).items()):
        paths[each] = folder / f"{name.format(map=each, n=n)}.png"
        image.save(paths[each])
    return paths


def matrices(folder, stem="Roe_Jo_OD_01022020_1015", *, severity=1.0):
    device.write_matrices(folder, stem, severity)
    return sorted(folder.glob(f"{stem}_*.CSV"))


def screen(folder, name="p2.png"):
    device.screen(0, person=1).save(folder / name)
    return folder / name

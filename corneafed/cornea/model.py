"""A parametric model of the cornea, and of how its shape varies between people.

Positions are in mm as the examiner sees the eye: x to the right, y up, so the temple is at negative
x in a right eye. Heights are in mm behind the front vertex.
"""

from dataclasses import dataclass, replace

import numpy as np

from corneafed.common.arrays import Floats

# (1.3375 - 1) x 1000: keratometers divide this by a radius in mm to state dioptres.
KERATOMETRIC = 337.5


@dataclass(frozen=True)
class Surface:
    """A corneal surface: a biconic, plus the small asymmetries that healthy eyes have."""

    flat_radius: float  # mm
    steep_radius: float  # mm
    flat_axis: float = 0.0  # degrees anticlockwise from +x
    flat_asphericity: float = 0.0  # Q: 0 is a circle, and below 0 flattens outwards
    steep_asphericity: float = 0.0
    cubic: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # µm per mm³ of x³, x²y, xy² and y³

    def height(self, x: Floats, y: Floats) -> Floats:
        angle = np.radians(self.flat_axis)
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        flat = (x * cos + y * sin) ** 2 / self.flat_radius
        steep = (y * cos - x * sin) ** 2 / self.steep_radius
        root = 1 - flat * ((1 + self.flat_asphericity) / self.flat_radius)
        root -= steep * ((1 + self.steep_asphericity) / self.steep_radius)
        a, b, c, d = (term / 1000 for term in self.cubic)
        asymmetry = x * x * (a * x + b * y) + y * y * (c * x + d * y)
        return (flat + steep) / (1 + np.sqrt(np.maximum(root, 0))) + asymmetry

    def mirrored(self) -> "Surface":
        a, b, c, d = self.cubic
        return replace(self, flat_axis=-self.flat_axis, cubic=(-a, b, -c, d))


@dataclass(frozen=True)
class Cone:
    """The deformation caused by ectasia at severity 1. It scales linearly with severity."""

    x: float = 0.0
    y: float = -1.0
    width: float = 1.3  # mm, the standard deviation of a Gaussian
    bulge: float = 40.0  # µm that the front moves forward
    thinning: float = 45.0  # µm that the back moves further still
    diffuse_thinning: float = 35.0  # µm lost from the whole cornea

    def profile(self, x: Floats, y: Floats) -> Floats:
        """The cone's Gaussian at `x`, `y`, which is 1 at its centre."""
        return np.exp(((x - self.x) ** 2 + (y - self.y) ** 2) / (-2 * self.width**2))


@dataclass(frozen=True)
class Cornea:
    """One eye. Severity 0 is healthy, 0.2 barely shows, 1 has a Kmax near 55 D, and 2 is advanced.

    A later visit of a worsening eye is `dataclasses.replace(cornea, severity=more)`.
    """

    front: Surface
    back: Surface
    thickness: float = 550.0  # µm at the vertex, before any ectasia
    wedge: tuple[float, float] = (0.0, 0.0)  # µm of thickening per mm of x and of y
    chamber_depth: float = 3.1  # mm from the back of the cornea to the lens, before any ectasia
    cone: Cone = Cone()
    severity: float = 0.0

    def surfaces(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The heights of the front and back surfaces at `x`, `y`, in their broadcast shape.

        The cornea ends about 6 mm from the vertex.
        """
        cone, mm = self.cone, self.severity / 1000
        profile = cone.profile(x, y)
        # A device centres on the point that faces it squarely, so the front is level at the origin.
        at_vertex = float(cone.profile(np.zeros(()), np.zeros(())))
        tangent = at_vertex * (1 + (cone.x * x + cone.y * y) / cone.width**2)
        bulge = mm * cone.bulge * (profile - tangent)
        healthy = (self.thickness + self.wedge[0] * x + self.wedge[1] * y) / 1000
        lost = mm * (cone.diffuse_thinning + cone.thinning * profile)
        return self.front.height(x, y) - bulge, self.back.height(x, y) - bulge + healthy - lost

    @property
    def acd(self) -> float:
        """Anterior chamber depth in mm, which deepens as the cornea bulges."""
        return self.chamber_depth + 0.2 * self.severity

    def mirrored(self) -> "Cornea":
        return replace(
            self,
            front=self.front.mirrored(),
            back=self.back.mirrored(),
            wedge=(-self.wedge[0], self.wedge[1]),
            cone=replace(self.cone, x=-self.cone.x),
        )


# The mean and standard deviation of each trait in a right eye: round figures for healthy adults.
_TRAITS = {
    "power": (43.4, 1.4),
    "log_astigmatism": (0.15, 0.6),
    "flat_axis": (0.0, 16.0),
    "asphericity": (-0.25, 0.1),
    "back_ratio": (0.82, 0.015),
    "back_astigmatism": (1.0, 0.5),
    "back_asphericity": (-0.22, 0.12),
    "thickness": (542.0, 28.0),
    "wedge_x": (9.0, 3.0),
    "wedge_y": (7.0, 3.0),
    "chamber_depth": (3.1, 0.3),
    "xxx": (-0.07, 0.07),
    "xxy": (0.0, 0.1),
    "xyy": (-0.07, 0.1),
    "yyy": (0.0, 0.08),
    "cone_x": (-0.4, 0.3),
    "cone_y": (-0.95, 0.35),
    "log_cone_width": (0.35, 0.14),
    "cone_power": (10.0, 1.5),
    "thinning": (48.0, 8.0),
    "diffuse_thinning": (35.0, 8.0),
}
_FELLOW_CORRELATION = 0.9


def sample_eyes(rng: np.random.Generator, *, right: float, left: float) -> dict[str, Cornea]:
    """Samples one person's corneas, keyed "OD" and "OS", at the given severities.

    The two are near mirror images of each other.
    """
    person, *eyes = rng.standard_normal((3, len(_TRAITS)))
    shared, individual = _FELLOW_CORRELATION**0.5, (1 - _FELLOW_CORRELATION) ** 0.5
    od, os = (shared * person + individual * eye for eye in eyes)
    return {"OD": _right_eye(od, right), "OS": _right_eye(os, left).mirrored()}


def _right_eye(z_scores: Floats, severity: float) -> Cornea:
    trait = {
        name: mean + std * float(z)
        for (name, (mean, std)), z in zip(_TRAITS.items(), z_scores.clip(-3, 3), strict=True)
    }
    # Ectatic corneas are steeper and more astigmatic overall, apart from the cone itself.
    power = trait["power"] + 1.5 * severity
    astigmatism = float(np.exp(trait["log_astigmatism"])) + 2 * severity
    cubic = (trait["xxx"], trait["xxy"], trait["xyy"], trait["yyy"])
    width = float(np.exp(trait["log_cone_width"]))

    def surface(ratio: float, cylinder: float, asphericity: float) -> Surface:
        flat, steep = (ratio * KERATOMETRIC / (power + side * cylinder / 2) for side in (-1, 1))
        fade = 0.04 * cylinder  # astigmatism lessens outwards, which rounds off the bow tie
        return Surface(
            flat, steep, trait["flat_axis"], asphericity + fade, asphericity - fade, cubic
        )

    return Cornea(
        front=surface(1, astigmatism, trait["asphericity"]),
        back=surface(
            trait["back_ratio"], astigmatism + trait["back_astigmatism"], trait["back_asphericity"]
        ),
        thickness=trait["thickness"],
        wedge=(trait["wedge_x"], trait["wedge_y"]),
        chamber_depth=trait["chamber_depth"],
        cone=Cone(
            x=trait["cone_x"],
            y=trait["cone_y"],
            width=width,
            bulge=1000 * trait["cone_power"] / KERATOMETRIC * width**2,
            thinning=trait["thinning"],
            diffuse_thinning=trait["diffuse_thinning"],
        ),
        severity=severity,
    )

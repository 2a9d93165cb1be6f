"""How well the staging task finds eyes in real faces, and how long one phone photo takes.

python -m benchmarks.eyes [--recipe finetune] [--private] [--misses misses.png]

Three sites train on every other person of the Face Research Lab London Set (DeBruine and Jones
2017, CC BY 4.0); the detector's settings were chosen on those people too. The saved model then
predicts on the rest. These people have no diagnosis, so the classifier learns left from right.
With `--private` the job has an ε, so its detector is solved on drawn faces and sees none of them.
"""

import argparse
import csv
import os
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw

from benchmarks.held_out import DATA
from corneafed import api
from corneafed.common.arrays import Floats
from corneafed.data.cases import Target
from corneafed.server.job import parse_job
from corneafed.simulation.simulate import simulate_split
from corneafed.simulation.synthetic.records import save_image, write_sheet
from corneafed.tasks.staging.boxes import COLUMNS
from corneafed.tasks.staging.finder import DetectionStatus
from corneafed.tasks.staging.photos import overlap
from corneafed.tasks.staging.queries import FOUND_AT
from corneafed.tasks.staging.reader import PhotoSettings

SIDE = Target(name="side", classes={"OD": "The right eye", "OS": "The left eye"})
ZOOM = 0.6, 2.5
OBJECTS = ("cell", "checkerboard", "colorwheel", "gravel", "immunohistochemistry", "logo", "retina")

Boxes = dict[str, Floats]
FacePhoto = tuple[str, Image.Image, Boxes]  # a person, a photo of them, and its eye boxes


def people() -> list[FacePhoto]:
    """Every photo of the face set, with its eye boxes."""
    boxes: dict[str, Boxes] = defaultdict(dict)
    for row in csv.DictReader((DATA / "faces" / "eyes.csv").read_text().splitlines()):
        boxes[row["image"]][row["eye"]] = np.array([float(row[name]) for name in COLUMNS])
    return [(name, Image.open(DATA / "faces" / name), boxes[name]) for name in sorted(boxes)]


def moved(faces: Iterable[FacePhoto], rng: np.random.Generator) -> Iterator[FacePhoto]:
    """Each photo scaled at random, then shifted anywhere that keeps both eyes in the frame."""
    for name, photo, boxes in faces:
        zoom = np.exp(rng.uniform(*np.log(ZOOM)))
        corners = zoom * np.reshape(list(boxes.values()), (-1, 2))
        shift = rng.uniform(10 - corners.min(axis=0), photo.width - 10 - corners.max(axis=0))
        back = np.column_stack([np.eye(2), -shift]).ravel() / zoom
        warped = photo.transform(
            photo.size,
            Image.Transform.AFFINE,
            back.tolist(),
            Image.Resampling.BICUBIC,
            fillcolor=photo.getpixel((3, 3)),
        )
        yield name, warped, {eye: box * zoom + np.tile(shift, 2) for eye, box in boxes.items()}


def close_ups(faces: Iterable[FacePhoto], rng: np.random.Generator) -> Iterator[FacePhoto]:
    """Crops of one eye, a third to three quarters as wide as the frame, unlike any in training."""
    for name, photo, boxes in faces:
        box = boxes[eye := str(rng.choice(list(boxes)))]
        half = (box[2] - box[0]) * rng.uniform(1.35, 3) * np.array([0.5, 0.375])
        middle = (box[:2] + box[2:]) / 2
        region = np.append(middle - half, middle + half)
        close_up = photo.resize((640, 480), Image.Resampling.BICUBIC, tuple(region))
        yield name, close_up, {eye: (box - np.tile(region[:2], 2)) * 320 / half[0]}


def eyeless(faces: Iterable[FacePhoto]) -> Iterator[FacePhoto]:
    """Faces from the nose down, corneal maps and objects. None was used to choose a setting."""
    photos = [
        photo.crop((0, round(max(box[3] for box in boxes.values())) + 20, *photo.size))
        for _, photo, boxes in faces
    ]
    photos += map(Image.open, sorted((DATA / "keratoconus" / "maps").rglob("*.*g"))[::53])
    photos += [Image.fromarray(getattr(skimage.data, name)()) for name in OBJECTS]
    return (("none", photo.convert("RGB"), {"OD": np.zeros(4)}) for photo in photos)


def write_export(folder: Path, photos: Iterable[FacePhoto]) -> list[tuple[Path, Floats]]:
    """Write an export with a row for each eye, and return each row's photo and box."""
    rows, truth = [], []
    for number, (name, photo, boxes) in enumerate(photos):
        image = save_image(folder, str(number), photo)
        for eye, box in boxes.items():
            rows.append({"patient": name, "eye": eye, "side": eye, "image": image})
            rows[-1] |= zip(COLUMNS, box.round(1), strict=True)
            truth.append((folder / image, box))
    write_sheet(folder, rows)
    return truth


def train(folder: Path, photos: Iterable[FacePhoto], recipe: str, *, private: bool) -> Path:
    """Train the staging task on three simulated sites, and return the run's folder."""
    write_export(folder / "train", photos)
    entry = {"privacy": 8 if private else "none", "tasks": {"staging": {"recipe": recipe}}}
    job = parse_job(entry, source="The benchmark", beside=Path(), seed=0)
    (job_entry,) = job.entries
    study = job_entry.study.model_copy(update={"targets": (SIDE,)})
    job = replace(job, entries=(replace(job_entry, study=study),))
    simulate_split(job, PhotoSettings(export=folder / "train"), folder / "run", sites=3, skew=100)
    return folder / "run"


def evaluate_detection(
    title: str, model: Path, folder: Path, photos: Iterable[FacePhoto]
) -> list[Image.Image]:
    """Print how many eyes are detected, and return the photos of the misses.

    An eye counts only if `predict` gives its box to the right row.
    """
    truth = write_export(folder, photos)
    rows, overlaps, misses = api.predict(model, folder).rows, [], []
    for row, (path, box) in zip(rows, truth, strict=True):
        detected = np.array([row[name] for name in COLUMNS]) if row["side"] else None
        overlaps.append(0 if detected is None else overlap(detected, box))
        if overlaps[-1] < FOUND_AT:
            misses.append(photo := Image.open(path))
            ImageDraw.Draw(photo).rectangle(box.tolist(), outline="lime", width=2)
            if detected is not None:
                ImageDraw.Draw(photo).rectangle(detected.tolist(), outline="red", width=2)
    hits = len(rows) - len(misses)
    print(
        f"{title}: {hits} of {len(rows)} eyes ({hits / len(rows):.1%}) at IoU {FOUND_AT}, mean IoU "
        f"{np.mean(overlaps):.2f}; {dict(Counter(row['remark'] for row in rows))}"
    )
    return misses


def phone_seconds(model: Path, folder: Path, faces: Iterable[FacePhoto]) -> list[float]:
    """Seconds that `predict` takes on each 12-megapixel photo, with sensor noise to decode."""
    seconds, rng = [], np.random.default_rng(0)
    for name, photo, boxes in faces:
        pixels = np.array(photo.resize((3024, 4032), box=(84, 0, 590, 675)))
        pixels = pixels.clip(0, 243) + rng.integers(12, size=pixels.shape, dtype=np.uint8)
        write_export(folder, [(name, Image.fromarray(pixels), {"OD": boxes["OD"]})])
        start = time.perf_counter()
        (row,) = api.predict(model, folder).rows
        if row["remark"] == DetectionStatus.FOUND:
            seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--private", action="store_true")
    parser.add_argument("--misses", type=Path, help="an image of them: truth green, found red")
    options, rng, everyone = parser.parse_args(), np.random.default_rng(0), people()
    training, unseen = everyone[::2], everyone[1::2]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ.setdefault("CORNEAFED_CACHE", str(folder / "cache"))
        model = train(folder, moved(training, rng), options.recipe, private=options.private)
        misses = evaluate_detection(
            "shifted and scaled", model, folder / "moved", moved(unseen * 3, rng)
        )
        misses += evaluate_detection("close-ups", model, folder / "close", close_ups(unseen, rng))
        write_export(folder / "none", eyeless(unseen))
        rows = api.predict(model, folder / "none").rows
        print(f"images with no eye: {dict(Counter(row['remark'] for row in rows))}")
        seconds = phone_seconds(model, folder / "phone", unseen[:4])
        print(f"12-megapixel photo, warm: median {statistics.median(seconds):.2f} s")
    if options.misses and misses:
        sheet = Image.new("RGB", (5 * 320, -(-len(misses) // 5) * 320))
        for index, photo in enumerate(misses):
            photo.thumbnail((320, 320))
            sheet.paste(photo, (index % 5 * 320, index // 5 * 320))
        sheet.save(options.misses)


if __name__ == "__main__":
    main()

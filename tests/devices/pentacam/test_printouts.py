import csv

import numpy as np
import pytest
from PIL import Image

from corneafed.common.errors import InputError
from corneafed.devices.pentacam.screen import Screen
from corneafed.simulation.synthetic.screens import print_screen
from corneafed.simulation.synthetic.styles import STYLES
from tests.data.exports.archive import NAME, write_dicom, write_pdf
from tests.devices.pentacam import device

PHOTO = Image.effect_noise((300, 200), 60).convert("RGB")


@pytest.fixture(scope="module")
def screen():
    return print_screen(device.topography(0.8), STYLES[0], eye="OS")


def sagittal(path):
    return Screen(path, "row 2").map("sagittal").pixels(64).astype(int)


def test_a_screen_gives_the_same_values_and_class_in_every_format(cli, small_run, tmp_path, screen):
    (export := tmp_path / "export").mkdir()
    screen.save(export / "a.jpg", quality=90)
    with Image.open(export / "a.jpg") as jpeg:
        write_pdf(export / "b.pdf", [(PHOTO, 50, 300, 400)], [(jpeg, 31.3, 377.7, 533.1)])
    write_dicom(export / "IM0001", screen, PatientID="H-17", StudyDate="20210423")
    results = []
    for name in ("a.jpg", "b.pdf", "IM0001"):
        (export / "cases.csv").write_text(f"screen\n{name}\n")
        values, answers, page = (tmp_path / f"{name} {end}" for end in ("1.csv", "2.csv", ".html"))
        outcomes = [
            cli("check", "keratoconus", export, "--unlabelled", "--out", page, "--values", values),
            cli("predict", small_run, export, "--out", answers),
        ]
        printed = "".join(output for _, output in outcomes)
        assert [status for status, _ in outcomes] == [0, 0], printed
        written = [path.read_text("utf-8-sig") for path in (values, answers, page)]
        assert NAME[:7].lower() not in (printed + "".join(written)).lower()
        ((numbers,), (answer,)) = (csv.DictReader(text.splitlines()) for text in written[:2])
        results.append(numbers | answer)
    assert (results[2]["patient"], results[2]["date"]) == ("H-17", "2021-04-23")
    assert results[0]["kmax"]
    assert results[0]["diagnosis"]
    same = [each | {"patient": "", "date": ""} for each in results]
    assert same[0] == same[1] == same[2]


def test_a_screen_is_found_on_a_page_however_it_lies(tmp_path, screen):
    screen.save(tmp_path / "plain.png")
    page = Image.new("RGB", (1700, 2400), "white")
    page.paste("teal", (100, 60, 1600, 260))
    page.paste(screen.rotate(90, expand=True), (310, 520))
    page.save(tmp_path / "page.png", compress_level=1)
    (width, height), scale = screen.size, 0.4
    boxes = [
        (x, y, x + width // 2, y + height // 2) for x, y in [(0, 0), (width // 2, height // 2)]
    ]
    boxes += [(0, height // 2, width // 2, height), (width // 2, 0, width, height // 2)]
    parts = [
        (screen.crop(b), 50 + scale * b[0], 700 - scale * b[3], scale * width / 2) for b in boxes
    ]
    for path in (tmp_path / "page.png", write_pdf(tmp_path / "drawn.pdf", parts)):
        assert np.abs(sagittal(path) - sagittal(tmp_path / "plain.png")).mean() < 4


def test_two_screens_in_one_file_are_not_chosen_between(tmp_path, screen):
    path = write_pdf(tmp_path / "a.pdf", *[[(screen, 30, 300, 530)]] * 2)
    with pytest.raises(InputError, match="holds 2 pictures"):
        sagittal(path)
    page = Image.new("RGB", (screen.width + 200, 2 * screen.height + 300), "white")
    for top in (100, screen.height + 200):
        page.paste(screen, (100, top))
    page.save(path := tmp_path / "a.bmp")
    with pytest.raises(InputError, match="is not a whole"):
        sagittal(path)

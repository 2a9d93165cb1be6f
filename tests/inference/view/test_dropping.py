"""The page's large panel, its refusals and its states, in a browser."""

import pytest
from PIL import Image

from corneafed.common.errors import InputError
from corneafed.inference.exam import File
from corneafed.inference.view.sorting import sort_files
from corneafed.inference.view.wording import for_the_page
from corneafed.studies.registry import task_named
from tests.inference import exams
from tests.inference.view.driving import analyse, drop, fill, release, serving, settled


@pytest.fixture
def page(tiny, browser_page):
    faults = []
    browser_page.on("pageerror", faults.append)
    with serving(tiny("keratoconus").load()) as viewer:
        browser_page.goto(viewer.url)
        yield browser_page
    assert faults == []


def boxes(page):
    filled = "all => all.filter(it => it.files.length).map(it => [it.name, it.files[0].name])"
    return dict(page.eval_on_selector_all(".drop input", filled))


def places(task, paths):
    return sort_files([File(p.name, p.read_bytes()) for p in paths], task_named(task).form)


def test_an_answer_is_never_shown_for_another_exams_files(page, tmp_path):
    first, screen = exams.crops(tmp_path, "IMG_{n}"), exams.screen(tmp_path)
    (notes := tmp_path / "notes.txt").write_text("seen today")
    fill(page, {"case": "First patient"})
    drop(page, [notes, *reversed(first.values())])
    assert boxes(page) == {name: path.name for name, path in first.items()}
    assert page.inner_text("#exam-name") == "First patient"
    assert "notes.txt" in page.inner_text("#unused")

    release(page, [screen], over="[name=screen]")
    assert page.inner_text("#result") == ""
    assert "more than one exam" in analyse(page)
    assert not page.is_visible("#print")

    # Too many files for one box are a new exam, wherever they land.
    text = drop(page, exams.matrices(tmp_path), over="[name=sagittal]")
    assert list(boxes(page)) == ["matrices"]
    assert "Roe_Jo" in page.inner_text("#exam-name")
    assert not any(old in text for old in ("First patient", "IMG_", "notes.txt", screen.name))
    assert "That was not a file" in drop(page, [], over="footer")
    assert boxes(page) == {}


def test_it_asks_about_a_map_that_it_cannot_tell_and_withholds_from_grey_ones(page, tmp_path):
    maps = exams.crops(tmp_path, "IMG_{n}")
    assert "Which map is this?" in drop(page, [maps["sagittal"], maps["back_elevation"]])
    choices = page.locator(".question button")
    assert choices.all_inner_texts() == ["Front elevation", "Back elevation", "Leave it out"]
    choices.nth(1).click()
    assert "Back elevation map" in settled(page)
    assert boxes(page) == {"sagittal": "IMG_0.png", "back_elevation": "IMG_3.png"}

    grey = exams.crops(tmp_path).values()
    for path in grey:
        Image.open(path).convert("L").save(path)
    drop(page, grey)
    for media in ("screen", "print"):
        page.emulate_media(media=media)
        text = page.inner_text("#result")
        assert all(each in text for each in ("No answer", "grey", "What to do", "p1_sagittal.png"))
        assert "%" not in text
    assert page.locator("#result :is(img, table, [data-cell])").count() == 0


def test_it_says_that_it_is_working_and_a_late_answer_is_dropped(page):
    held = []
    page.route("**/exam", lambda route: held.append(route))
    page.fill("[name=kmax]", "55")
    with page.expect_request("**/exam"):
        page.get_by_text("Analyse", exact=True).click()
    assert "Analysing" in page.get_by_role("status").inner_text()
    with page.expect_event("requestfailed"):
        page.fill("[name=kmax]", "43")
    assert page.inner_text("#result") == ""


def test_it_restarts_at_once_on_its_port_and_the_old_page_says_so(tiny, browser_page):
    page, loaded = browser_page, tiny("keratoconus").load()
    with serving(loaded) as viewer:
        page.goto(viewer.url)
        fill(page, exams.INDICES)
        assert "Inputs used" in analyse(page)
    with serving(loaded, port=viewer.server_address[1]) as again:
        assert "has been restarted" in analyse(page)
        assert page.goto(again.url).ok


def test_a_maps_content_outweighs_its_name(tmp_path):
    maps = exams.crops(tmp_path)
    misnamed = maps["thickness"].rename(tmp_path / "sagittal.png")
    assert [each.column for each in places("keratoconus", [misnamed])] == ["thickness"]


def test_progression_takes_the_back_elevation_from_four_maps(tmp_path):
    *others, back = places("progression", exams.crops(tmp_path, "IMG_{n}").values())
    assert back.column == "back_elevation"
    assert all(each.cause.startswith("this model reads no") for each in others)


@pytest.mark.parametrize("task", ["keratoconus", "progression", "staging", "ulcer"])
def test_two_files_for_one_box_are_two_exams(task, tmp_path):
    with pytest.raises(InputError, match=r"more than one exam: 'a.png', 'b.png'"):
        places(task, [exams.screen(tmp_path, "a.png"), exams.screen(tmp_path, "b.png")])


@pytest.mark.parametrize(
    ("task", "exam", "words"),
    [
        ("keratoconus", {"kmax": 7.2}, "Kmax '7.2' looks like a radius in mm; give it in D."),
        ("keratoconus", {"thickness": "a.png"}, "Thickness: a.png is not a readable image"),
        ("keratoconus", {"matrices": "a_OD_CUR.CSV"}, "give all three matrix files together."),
        ("progression", {"age": 300}, "Age '300' is outside the possible range"),
        ("esi", {"scan": "a.3dv"}, "is missing: give both together."),
        ("ulcer", {"image": "a.png"}, "Fluorescein photograph: a.png is not a readable image"),
    ],
)
def test_messages_speak_of_the_page(tiny, task, exam, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "a.3dv"):
        (tmp_path / name).write_text("text")
    if "matrices" in exam:
        exams.matrices(tmp_path, "a_OD")[-1].unlink()
    with pytest.raises(InputError) as caught:
        tiny(task).load().examine(exam)
    shown = " ".join(for_the_page(str(caught.value), task_named(task).form))
    assert words in shown
    assert not any(each in shown for each in ("column", "row", "sheet", "`", "as it is"))

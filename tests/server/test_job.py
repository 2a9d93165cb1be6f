import pytest

from core.errors import InputError
from server.job import load_job


def job(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text)
    return load_job(tmp_path / "job.yaml")


def test_a_job_defines_its_targets_and_classes(tmp_path):
    text = (
        "privacy: none\ntasks:\n  keratoconus:\n  ulcer: {classes: {grade: {1: Edge, 4: Centre}}}"
    )
    keratoconus, ulcer = (each.study for each in job(tmp_path, text).assignments)
    assert list(keratoconus.targets[0].classes) == ["normal", "suspect", "keratoconus"]
    assert [(t.name, t.classes) for t in ulcer.targets] == [("grade", {"1": "Edge", "4": "Centre"})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks: {ulcer: }", "privacy: is missing"),
        ("privacy: none\ntasks: {ulcers: }", "did you mean 'ulcer'"),
        ("privacy: none\ntasks: {ulcer: {recipie: fast}}", "did you mean 'recipe'"),
        ("privacy: none\ntasks: {ulcer: {recipe: fsat}}", "did you mean 'fast'"),
        (
            "privacy: none\ntasks: {ulcer: {classes: {grades: {1: a, 2: b}}}}",
            "did you mean 'grade'",
        ),
        ("privacy: none\ntasks: {ulcer: {classes: {grade: {1: a}}}}", "at least 2"),
    ],
)
def test_a_faulty_job_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        job(tmp_path, text)


def test_a_recipe_that_names_an_unknown_input_is_refused(tmp_path):
    recipe = "learner: {kind: closed_form, members: {a: {kind: columns, columns: [k_max]}}}"
    (tmp_path / "mine.yaml").write_text(recipe)
    with pytest.raises(InputError, match="did you mean 'kmax'"):
        job(tmp_path, "privacy: none\ntasks: {keratoconus: {recipe: mine.yaml}}")

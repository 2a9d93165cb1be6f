import pytest

from corneafed.common.errors import InputError
from corneafed.federation.dp.accounting import Budget
from corneafed.server.job import load_job


def job(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text)
    return load_job(tmp_path / "job.yaml")


def test_a_job_defines_its_targets_and_classes(tmp_path):
    text = (
        "privacy: none\ntasks:\n  keratoconus:\n  ulcer: {classes: {grade: {1: Edge, 4: Centre}}}"
    )
    keratoconus, ulcer = (each.study for each in job(tmp_path, text).entries)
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


@pytest.mark.parametrize(
    ("privacy", "each"),
    [
        ("3", Budget(epsilon=1.5, delta=5e-6)),
        ("{epsilon: 1, delta: 1e-6}", Budget(epsilon=0.5, delta=5e-7)),
        ("None", None),
    ],
)
def test_the_tasks_of_a_job_divide_its_budget(tmp_path, privacy, each):
    loaded = job(tmp_path, f"privacy: {privacy}\ntasks: {{ulcer: , keratoconus: }}")
    assert [entry.study.privacy for entry in loaded.entries] == [each] * 2


@pytest.mark.parametrize(
    "privacy", ["", "0", "-1", "inf", "yes", "{delta: 1e-5}", "{epsilon: 1, delta: 0.5}"]
)
def test_privacy_that_is_not_a_budget_is_never_taken_for_none(tmp_path, privacy):
    with pytest.raises(InputError, match="privacy"):
        job(tmp_path, f"privacy: {privacy}\ntasks: {{ulcer: }}")


def test_each_study_carries_what_the_author_says_of_the_job(tmp_path):
    text = "title: Teens\npurpose: |\n  Two\n  lines\nethics: 2024\nprivacy: none\ntasks: {ulcer: }"
    details = job(tmp_path, text).entries[0].study.details
    assert (details.title, details.purpose, details.ethics) == ("Teens", "Two lines", "2024")


@pytest.mark.parametrize("title", [r'"a\e[2Jb"', r'"a\u202eb"', "x" * 201, '" "', "[a]"])
def test_a_title_is_short_plain_text(tmp_path, title):
    with pytest.raises(InputError, match="title"):
        job(tmp_path, f"title: {title}\nprivacy: none\ntasks: {{ulcer: }}")

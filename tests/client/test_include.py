"""A job that chooses its patients, or names its own columns, cannot single one out."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corneafed.client.export_loading import read_export, without
from corneafed.client.policy import Policy
from corneafed.client.screening import has_nobody
from corneafed.client.site_file import SiteFile
from corneafed.common.errors import InputError
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.include import Include, Range
from corneafed.evaluation.baseline_table import SumNumbers
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.learners.closed_form.moments import SumMoments
from tests.tasks.declared.sheets import job, rows, write_sheet

WIDTH = {"type": "number", "range": [0, 12]}
CONTRIBUTE = SumMoments.contribute
ALL_BUT_ONE = {"date": [None, "2021-01-20"]}  # the first site's last patient came on the 25th


@pytest.fixture
def sites(consortium, monkeypatch):
    """Three sites with real sheets, each listed under two tasks, that need no approval.

    `summed` holds, for each run, the class of every patient whose width entered a sum.
    """
    made = consortium(require_approval=False)
    for number, handler in enumerate(made.handlers):
        patients = rows(40, seed=number, prefix=f"{number}-", days=9 if number else 10)
        patients = [row | {"again": row["growth"]} for row in patients]
        settings = ExportSettings(export=write_sheet(made.folder / f"sheet-{number}", patients))
        exports = dict.fromkeys(["pterygium", "second_name"], settings)
        handler.file, handler.read = SiteFile(handler.file.name, exports, made.policy), read_export
    made.summed = {}

    def watched(self, site):
        made.summed.setdefault(made.out, set()).update(
            (case.patient, *case.labels.values())
            for case in site.cases
            if any(name.lower().startswith("width") for name in case.numbers)
        )
        return CONTRIBUTE(self, site)

    monkeypatch.setattr(SumMoments, "contribute", watched)
    return made


def declared(sites, **entry):
    return job(sites.folder, **{"inputs": {"width": WIDTH}} | entry)


def assert_apart(sites):
    assert len(sites.summed) == 2
    for first, second in itertools.combinations(sites.summed.values(), 2):
        for label, viewer in itertools.product(("absent", "present"), "012c"):
            seen = {p for p, its in first ^ second if its == label and not p.startswith(viewer)}
            assert not 0 < len(seen) < 10, (label, viewer, seen)


@pytest.mark.parametrize(
    "order", [(None, ALL_BUT_ONE), pytest.param((ALL_BUT_ONE, None), marks=pytest.mark.slow)]
)
def test_ranges_that_differ_by_one_patient_give_sums_that_do_not(sites, order):
    first, second = (sites.run(declared(sites, include=each or {})) for each in order)
    assert sorted([first.flow.patients, second.flow.patients]) == [119, 120]
    fewer = {n - second.trained["growth"][label] for label, n in first.trained["growth"].items()}
    assert len(fewer) == 1  # or the class that lost more would be that patient's
    assert_apart(sites)


@pytest.mark.parametrize(
    "disguise",
    [
        pytest.param({"inputs": {"width": WIDTH, "age": None}}, marks=pytest.mark.slow),
        pytest.param({"inputs": {"Width_mm": WIDTH}}, marks=pytest.mark.slow),
        pytest.param({"task": "second_name"}, marks=pytest.mark.slow),
        {
            "task": "second_name",
            "inputs": {"widthmm": WIDTH},
            "classes": {"again": ["present", "absent"]},
        },
    ],
    ids=["another input", "another spelling", "another task", "all new names"],
)
def test_other_names_do_not_hide_a_difference_of_one(sites, disguise):
    sites.run(declared(sites))
    sites.run(declared(sites, include=ALL_BUT_ONE, **disguise))
    assert_apart(sites)


def test_a_renamed_target_is_compared_class_by_class(sites):
    """Ten patients differ, so the total passes, but only one of them has a growth."""
    for number, handler in enumerate(sites.handlers):
        patients = rows(40, seed=number, prefix=f"{number}-")
        gone = {*range(0, 20, 2), 1} if number == 0 else set(range(0, 20, 2))
        patients = [
            row | {"again": row["growth"], "age": 90 if n in gone else 30}
            for n, row in enumerate(patients)
        ]
        write_sheet(handler.file.exports["pterygium"].export, patients)
    sites.run(declared(sites))
    sites.run(declared(sites, classes={"again": ["absent", "present"]}, include={"age": [0, 80]}))
    assert_apart(sites)


def watch(sites, monkeypatch, query, has):
    """Let `summed` list, for `query` too, the patients who have a case that `has` a value."""

    def watched(self, site, contribute=query.contribute):
        entered = ((case.patient, "present") for case in site.cases if has(case))
        sites.summed.setdefault(sites.out, set()).update(entered)
        return contribute(self, site)

    monkeypatch.setattr(query, "contribute", watched)


AGE, CYLINDER = {"age": None}, {"range": [0, 10]}
AS_INPUT = {"inputs": {"cylinder": CYLINDER | {"type": "number"}}}
AS_TARGET = {"task": "second_name", "inputs": AGE, "classes": {}, "numbers": {"cylinder": CYLINDER}}


@pytest.mark.parametrize(
    "entries", [(AS_INPUT, AS_TARGET), pytest.param((AS_TARGET, AS_INPUT), marks=pytest.mark.slow)]
)
def test_a_number_is_compared_as_an_input_and_as_a_target(sites, monkeypatch, entries):
    watch(sites, monkeypatch, SumMoments, lambda case: "cylinder" in {*case.numbers, *case.values})
    sites.run(declared(sites, **entries[0]))
    sites.run(declared(sites, include=ALL_BUT_ONE, **entries[1]))
    assert_apart(sites)


@pytest.mark.parametrize("step", [1, pytest.param(-1, marks=pytest.mark.slow)])
def test_a_number_is_compared_with_the_classes_that_another_task_reads_it_as(
    sites, monkeypatch, step
):
    for number, handler in enumerate(sites.handlers):
        patients = rows(40, seed=number, prefix=f"{number}-", days=9 if number else 10)
        patients = [row | {"stage": 2 + n // 2 % 2} for n, row in enumerate(patients)]
        write_sheet(handler.file.exports["pterygium"].export, patients)
    watch(sites, monkeypatch, SumMoments, lambda case: "stage" in {*case.numbers, *case.labels})
    first, second = (
        {"inputs": {"stage": {"type": "number", "range": [0, 5]}}},
        {"task": "second_name", "inputs": AGE, "classes": {"stage": ["2", "3"]}},
    )[::step]
    sites.run(declared(sites, **first))
    sites.run(declared(sites, include=ALL_BUT_ONE, **second))
    assert_apart(sites)


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1])
def test_a_category_is_compared_as_an_input_and_as_a_target(sites, monkeypatch, step):
    """Ten patients differ in each class of one run, but only one of them smokes."""
    for number, handler in enumerate(sites.handlers):
        patients = rows(60, seed=number, prefix=f"{number}-")
        for n, row in enumerate(patients):
            smokes = n >= 40 or (number, n) == (0, 0)
            row |= {"age": 90 if n < 12 else 30, "smoker": "yes" if smokes else "no"}
        write_sheet(handler.file.exports["pterygium"].export, patients)

    def smokes(case):
        return case.has("smoker=yes") or case.labels.get("smoker") == "yes"

    monkeypatch.setattr(SumMoments, "contribute", CONTRIBUTE)
    watch(sites, monkeypatch, SumMoments, smokes)
    first, second = (
        {"inputs": {"width": WIDTH, "smoker": {"type": "category", "values": ["no", "yes"]}}},
        {"classes": {"smoker": ["no", "yes"]}},
    )[::step]
    sites.run(declared(sites, **first))
    sites.run(declared(sites, include={"age": [0, 80]}, **second))
    assert_apart(sites)


@pytest.mark.slow
def test_a_description_and_a_model_do_not_give_away_one_patient_s_sex(sites, monkeypatch):
    monkeypatch.setattr(SumMoments, "contribute", CONTRIBUTE)
    for query in (SumNumbers, SumMoments):
        watch(sites, monkeypatch, query, lambda case: case.has("sex"))
    inputs = {"width": WIDTH, "sex": None}
    sites.run(declared(sites, inputs=inputs, kind="describe"))
    sites.run(declared(sites, inputs=inputs, include=ALL_BUT_ONE))
    assert_apart(sites)


@pytest.mark.slow
def test_new_ids_cover_nothing_in_a_sheet_that_has_only_declared_columns(sites):
    def write(number, prefix, first=0):
        patients = rows(40, seed=number, prefix=prefix)[first:]
        bare = [{key: row[key] for key in ("patient", "Width (mm)", "growth")} for row in patients]
        write_sheet(sites.handlers[number].file.exports["pterygium"].export, bare)

    for number in range(3):
        write(number, f"{number}-")
    sites.run(declared(sites))
    write(0, "0-new", first=1)
    assert sites.run(declared(sites)).trained["growth"] == {"absent": 50, "present": 50}


@pytest.mark.slow
def test_a_site_with_nobody_left_still_knows_the_run_under_its_other_name(sites):
    sites.policy = Policy(require_approval=False, minimum_sites=2)
    for number, handler in enumerate(sites.handlers):
        patients = rows(60 if number else 2, seed=number, prefix=f"{number}-")
        patients = [row | {"age": 30 if number else 90} for row in patients]
        write_sheet(handler.file.exports["pterygium"].export, patients)
        handler.file = replace(handler.file, policy=sites.policy)
    sites.run(declared(sites))
    sites.run(declared(sites, task="second_name", include={"age": [0, 80]}))
    assert_apart(sites)


def test_a_job_s_own_rules_have_no_say_before_approval(sites):
    """They leave out eyes by their Kmax and follow-up, so varying them would search for one."""
    for handler in sites.handlers:
        exports = {"progression": ExportSettings(export=Path())}
        handler.file = replace(handler.file, exports=exports)
        handler.read = lambda *_: Export(Path(), (), reviewed=True)
    for rules, asked in (({}, 0), ({"rise": 7.5}, 3)):
        entry = {"task": "progression", "include": {"age": [90, None]}, "rules": rules}
        with pytest.raises(InputError):
            sites.run(job(sites.folder, "", kind="describe", **entry))
        assert len(sites.read) == asked


def test_a_withdrawn_patient_s_bad_row_has_no_say_before_approval():
    export = Export(Path(), (), faulty=(Case("1", "withdrawn", ""),))
    assert has_nobody(without(export, {"withdrawn"}), None, ())


def test_a_person_reads_the_columns_and_criteria_under_any_policy(sites):
    inputs = {"width": WIDTH | {"label": "Harmless"}}
    sites.run(declared(sites, inputs=inputs, include={"age": [10, 59]}))
    assert len(sites.read) == 3
    assert "width (0 to 12)" in str(sites.read[0].runs)
    assert "age is 10 to 59" in str(sites.read[0].runs)


def test_a_cell_outside_the_job_s_range_is_not_told_before_approval(sites):
    with pytest.raises(RefusedError) as caught:
        sites.run(declared(sites, inputs={"width": WIDTH | {"range": [0, 6]}}))
    assert caught.value.refusal is Refusal.EXPORT
    assert len(sites.read) == 3
    assert "outside the possible range" in str(sites.read[0].runs)


def test_a_choice_of_very_few_gives_no_count(sites):
    with pytest.raises(InputError, match="Fewer than 10 patients meet") as caught:
        sites.run(declared(sites, include={"date": ["2021-01-25", "2021-01-25"]}))
    assert "present" not in str(caught.value)
    assert not sites.summed
    assert not any("count" in r.query for s in sites.states for r in s.audit.read())


def test_a_job_that_could_score_nobody_says_so_before_anyone_is_asked(sites):
    sites.run(declared(sites))
    model, asked = str(sites.out), len(sites.read)
    for nobody in (
        job(sites.folder, "", kind="evaluate", model=model),
        declared(sites, include={"date": ["2023", None]}),
        declared(sites, include={"age": [80, None]}),
    ):
        with pytest.raises(InputError, match=r"No patient could be .* Nobody was asked"):
            sites.run(nobody)
    assert len(sites.read) == asked
    assert all(len(state.approvals.all()) == 1 for state in sites.states)


exams = st.builds(
    Case,
    id=st.uuids().map(str),
    patient=st.sampled_from("abcd"),
    origin=st.just(""),
    labels=st.sampled_from([{}, {"y": "a"}, {"y": "b"}]),
    eye=st.sampled_from(["OD", "OS", None]),
    date=st.none() | st.dates(),
    age=st.none() | st.floats(0, 40),
)


@given(st.lists(exams, unique_by=lambda case: case.id))
def test_each_patient_is_chosen_by_their_own_rows_alone(cases):
    include = Include(age=Range[float](low=10, high=19), one_eye=True)

    def chosen(offered):
        export = include.applied_to(Export(Path(), tuple(offered)))
        assert len(export.cases) + len(export.left_out) == len(offered)
        assert {each.reason for each in export.left_out} <= set(include.reasons())
        assert len(export.unchosen) == len(export.left_out)
        return {case.id for case in export.labelled}

    together = chosen(cases)
    eligible = {c.patient for c in cases if c.labels and c.age is not None and 10 <= c.age < 20}
    assert sorted(c.patient for c in cases if c.id in together) == sorted(eligible)
    assert together == set().union(*(chosen([c for c in cases if c.patient == p]) for p in "abcd"))
    relabelled = [replace(case, labels=case.labels and {"y": "b"}) for case in cases]
    assert together == chosen(sorted(relabelled, key=lambda case: case.patient))


def test_another_patient_s_row_does_not_change_which_exam_is_chosen():
    def chosen(*lines):
        own = [Case(f"row {n}", "a", "", labels={"y": y}) for n, y in zip(lines, "pq", strict=True)]
        return Include(one_eye=True).applied_to(Export(Path(), tuple(own))).cases[0].labels

    assert chosen(9, 10) == chosen(10, 11)

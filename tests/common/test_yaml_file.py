from pathlib import Path
from typing import Literal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.common.spec import Spec, Variant
from corneafed.common.validation import validate
from corneafed.common.yaml_file import MAX_YAML_BYTES, read_yaml
from corneafed.data.exports.settings import ExportSettings


class SampleLearner(Variant):
    pass


class Ridge(SampleLearner):
    kind = "ridge"
    penalty: float = 1


class SampleJob(Spec):
    name: str
    rounds: int = 1
    resume: bool = True
    epsilon: float | Literal["none"] = "none"
    learners: tuple[SampleLearner, ...] = ()
    best: SampleLearner | None = None
    exports: dict[str, Path | ExportSettings] = {}


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (path := tmp_path / "job.yaml").write_bytes(text.encode(encoding))
        return validate(SampleJob, read_yaml(path), "job.yaml", [Ridge])

    return load


@pytest.mark.parametrize(
    "word", ["no", "OFF", "007", "1e-5", "1.10", "12:30", "2021-04-23", "true"]
)
def test_a_word_stays_as_typed(load, word):
    job = load(f"name: {word}\nexports:\n  {word}: a")
    assert [job.name, *job.exports] == [word, word]


def test_a_value_takes_the_type_of_its_key(load):
    job = load("name: a\nrounds: 010\nresume: OFF\nepsilon: 1e-5\nbest:\nlearners: [{kind: ridge}]")
    assert job == SampleJob(name="a", rounds=10, resume=False, epsilon=1e-5, learners=(Ridge(),))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_notepads_encodings_are_read(load, encoding):
    assert load("name: Zürich\r\n", encoding).name == "Zürich"


@pytest.mark.parametrize("typed", [r"C:\new\U", r"'C:\new\U'", r'"C:\new\U"', r'"C:\\new\\U"'])
def test_a_windows_path_survives_any_quoting(load, typed):
    assert load(f"name: {typed}\nrounds: 2").name == r"C:\new\U"


def test_anchors_and_merges_work(load):
    job = load("name: a\nexports:\n  a: &a {export: x, sheet: s}\n  b: {<<: *a, export: y}")
    assert job.exports["b"] == ExportSettings(export="y", sheet="s")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: a\nrounds: 1\nname: b", "line 3: the key 'name' is a duplicate"),
        ("exports:\n\ta: b", "line 2: it has a tab"),
        ("name: a\n  rounds: 2", "line 2: check the indentation"),
        ("rounds: 1\nname: [a\nbest: b", "from line 2"),
        ('name: "data\\maps"', "line 1: a backslash"),
        ('name: a\nexports: {a: {export: "data\\new"}}', "exports.a.export: a backslash"),
        ("name: !!python/name:os.getcwd", "line 1: tags are not read"),
        ("name: a\nrounds: \x07", "line 2: it holds a control character"),
        ("", "the file: is empty"),
        ("name: &a [*a]", "limit"),
        pytest.param(BOMB, "limit", id="alias bomb"),
        pytest.param("- " * 2000, "deep", id="deep"),
        pytest.param("#" * (MAX_YAML_BYTES + 1), "limit", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(load, text, cause):
    with pytest.raises(InputError, match=r"job\.yaml") as raised:
        load(text)
    assert cause in str(raised.value)


def test_every_fault_is_reported_at_once_with_its_path_and_near_match(load):
    with pytest.raises(InputError) as raised:
        load(
            "round: 2\nepsilon: lots\nbest: {kind: ridge, penalti: 2}\n"
            "learners: [{kind: ridge}, {kind: ridge, Penalty: 2}, {kind: lasso}, {}]\n"
            "exports: {ulcer: {export: a, colums: {}}}"
        )
    assert str(raised.value).split("\n  ")[1:] == [
        "name: is missing",
        "epsilon: 'lots' should be a number, like 0.5, or 'lots' should be 'none'",
        "learners[2].Penalty: unknown key (did you mean 'penalty'?)",
        "learners[3]: kind is 'lasso'; it must be one of ridge",
        "learners[4]: kind is missing; it must be one of ridge",
        "best.penalti: unknown key (did you mean 'penalty'?)",
        "exports.ulcer.colums: unknown key (did you mean 'columns'?)",
        "round: unknown key (did you mean 'rounds'?)",
    ]


@settings(
    max_examples=200,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from([*"\n\t -:[]{},&*!?\"'\\|%aU9", "name: ", "best: ", "<<: "])))
def test_any_text_gives_a_spec_or_an_input_error(load, pieces):
    try:
        job = load("".join(pieces))
    except InputError:
        return
    assert isinstance(job.name, str)

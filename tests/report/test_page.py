import numpy as np
import pytest
import yaml

from corneafed import api
from corneafed.evaluation.results import TaskResult
from corneafed.federation.dp.accounting import Budget
from corneafed.report.page import render
from tests.evaluation.test_regression import SCALE, cases_of
from tests.support import Federation, blobs, deal, make_cases

MARKUP = "<img src=x onerror=alert(1)>"
A4_TEXT_WIDTH = 688  # pixels, inside the page's margins
PHONE_WIDTH = 390
WRAPPED_NUMBERS = """() => [...document.querySelectorAll("td:not(.text), td small, strong, .whole")]
    .map(it => it.firstChild).filter(it => /^[≈−+ε]?[ =]*\\d/.test(it?.data) && it.length < 30)
    .filter(it => {
        const range = new Range();
        range.selectNode(it);
        return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
    }).map(it => it.data)"""


@pytest.fixture(scope="module")
def result(small_run):
    return TaskResult.model_validate_json((small_run / "metrics.json").read_text())


@pytest.fixture(scope="module")
def others():
    """The results of a run with a numeric target, and of a private run."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 6))
    values = np.clip(30 + 25 * features[:, 0], 0, 95)
    numeric = Federation(deal(cases_of(features, values), 3, rng), targets=(SCALE,))
    cases = make_cases(*blobs(rng, patients=300))
    learner = numeric.study.recipe.learner.with_dp(Budget(epsilon=5))
    return [
        numeric.train()[1],
        Federation([cases[:200], cases[200:]], learner, epsilon=5).train()[1],
    ]


def test_the_report_opens_with_the_answer_and_makes_no_requests(small_run, result, browser_page):
    requests = []
    browser_page.on("request", lambda request: requests.append(request.url))
    browser_page.goto((small_run / "report.html").as_uri())
    assert requests == [(small_run / "report.html").as_uri()]
    accuracy = result.targets["diagnosis"].ensemble.balanced_accuracy.value
    assert browser_page.locator(".figures strong").first.inner_text() == f"{accuracy:.2f}"
    facts = browser_page.locator(".facts")
    assert facts.locator("dt").all_inner_texts() == ["On whom", "How sure", "Privacy cost"]
    assert facts.evaluate("it => it.getBoundingClientRect().bottom < innerHeight")
    assert set(browser_page.locator("h2, h3").all_inner_texts()) >= {
        *("Patients", "Discrimination", "Calibration", "Members", "Fusion rules", "Sites"),
        *("Normal against suspect", "Alone and together", "Age and sex", "To repeat it"),
    }


def test_several_tasks_fit_a_laptop_a_phone_and_a_printed_page(result, others, browser_page):
    browser_page.set_content(render([result, *others]))
    assert browser_page.locator("nav tbody tr").count() == 3
    assert browser_page.get_by_role("img", name="Predicted against true").is_visible()
    for media, width in (("screen", 1280), ("screen", PHONE_WIDTH), ("print", A4_TEXT_WIDTH)):
        browser_page.emulate_media(media=media)
        browser_page.set_viewport_size({"width": width, "height": 800})
        assert browser_page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        if width == PHONE_WIDTH:
            charts = browser_page.eval_on_selector_all("img", "all => all.map(it => it.width)")
            assert min(charts) > 0.85 * PHONE_WIDTH
            assert browser_page.evaluate(WRAPPED_NUMBERS) == []
    assert browser_page.locator("pre").first.evaluate("it => it.checkVisibility()")


def test_a_private_report_marks_what_it_withholds(others):
    page = " ".join(render(others[1:]).split())
    for section in ("Calibration", "Members", "Sites", "Age and sex"):
        assert f'<h3>{section}</h3> <p><span class="withheld">' in page
    assert "ε = 5 means that" in page
    assert "<td>≈" in page
    assert "give or take" in page


def test_a_private_task_states_its_whole_jobs_cost(others):
    page = " ".join(render([others[1].model_copy(update={"job_tasks": 2})]).split())
    assert 'whole job cost <span class="whole">ε = 10, δ = 2e-05' in page
    assert 'share was <span class="whole">ε = 5, δ = 1e-05' in page
    assert "ε = 10 means that" in page


def test_sites_with_mixed_up_labels_are_counted_in_the_opening(result):
    analyses = result.analyses["diagnosis"].model_copy(update={"mislabelled_sites": 1})
    page = render([result.model_copy(update={"analyses": {"diagnosis": analyses}})])
    assert "At 1 of 3 sites the labels look mixed up" in page.split("<h2>")[0]
    assert "mixed up" not in render([result])


def test_the_recorded_recipe_repeats_the_run(small_export, tiny_recipe, tmp_path):
    # Not `small_run`: a purge may since have emptied the cache, and features that are computed
    # again in other batches differ by rounding.
    options = {"sites": 3, "skew": 5}
    api.simulate("keratoconus", small_export, tmp_path / "first", recipe=tiny_recipe, **options)
    result = TaskResult.model_validate_json((tmp_path / "first" / "metrics.json").read_text())
    (recipe := tmp_path / "tiny.yaml").write_text(result.provenance.recipe, "utf-8")
    ((_, weights),) = result.provenance.weights
    assert (
        yaml.safe_load(recipe.read_text())["learner"]["members"]["sagittal"]["backbone"]["weights"]
        == weights
    )
    again = api.simulate("keratoconus", small_export, tmp_path / "run", recipe=recipe, **options)
    assert again.results[0].job_id != result.job_id
    assert (
        again.results[0].model_copy(update={"job_id": result.job_id, "date": result.date}) == result
    )


def test_users_text_stays_text_and_synthetic_data_is_labelled(result):
    page = render([result.model_copy(update={"sites": (MARKUP,), "synthetic": True})], [MARKUP])
    assert "<img src=x" not in page
    assert "&lt;img" in page
    assert "Synthetic data" in page
    assert "Synthetic data" not in render([result])

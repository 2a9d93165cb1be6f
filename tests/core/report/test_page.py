from core.learning.results import TaskResult
from core.report.page import render

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_report_shows_the_metrics_and_asks_for_nothing(small_run, browser_page):
    result = TaskResult.model_validate_json((small_run / "metrics.json").read_text())
    requests = []
    browser_page.on("request", lambda request: requests.append(request.url))
    browser_page.goto((small_run / "report.html").as_uri())
    assert requests == [(small_run / "report.html").as_uri()]
    accuracy = result.targets["diagnosis"].ensemble.balanced_accuracy.value
    assert browser_page.locator(".figures strong").first.inner_text() == f"{accuracy:.2f}"
    assert "Normal against suspect" in browser_page.inner_text("body")
    assert browser_page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_users_text_stays_text_and_synthetic_data_is_labelled(small_run):
    result = TaskResult.model_validate_json((small_run / "metrics.json").read_text())
    page = render([result.model_copy(update={"sites": (MARKUP,), "synthetic": True})], [MARKUP])
    assert "<img" not in page
    assert "&lt;img" in page
    assert "Synthetic data" in page
    assert "Synthetic data" not in render([result])

"""Holds a job to the plug-ins that this site has installed, and that its policy names."""

from typing import Any

from corneafed.client.site_file import SiteFile
from corneafed.common.plugin_loading import (
    PluginFault,
    Versions,
    plugin_of,
    require,
    version_of,
)
from corneafed.federation.messages import Refusal
from corneafed.studies.plugin_use import plugins_in, stated_plugins
from corneafed.studies.protocol import PackedJob, RunConfig, Study
from corneafed.studies.registry import registry

PLUGIN_REFUSALS = {
    PluginFault.NOT_ALLOWED: Refusal.PLUGIN_NOT_ALLOWED,
    PluginFault.NOT_INSTALLED: Refusal.PLUGIN_NOT_INSTALLED,
    PluginFault.OTHER_VERSION: Refusal.PLUGIN_VERSION,
    PluginFault.BROKEN: Refusal.PLUGIN_BROKEN,
    PluginFault.NOT_PRIVATE: Refusal.PLUGIN_NOT_PRIVATE,
}


def own_runs(job: PackedJob, file: SiteFile) -> tuple[RunConfig, ...]:
    """Unpack the runs that name this site. The others may need plug-ins that it has not got.

    Raises `PluginError`, or `ValueError` if the job cannot be read.
    """

    def is_own(stored: Any) -> bool:
        if file.name not in stored["sites"]:
            return False
        # Before the study is built, since another version's classes may have other fields.
        require(stated_plugins(stored["study"]))
        return True

    runs = job.runs(registry(), is_own)
    for study in (each.study for each in runs):
        if unstated := plugins_in(study, study.task).keys() - (study.plugins or {}).keys():
            raise ValueError(f"The job does not say that it uses the plug-in {min(unstated)}.")
        require_plugins(study, file)
    return runs


def require_plugins(study: Study, file: SiteFile) -> None:
    """Raise `PluginError` unless the study's plug-ins, and its export's reader, can serve it."""
    private = study.privacy is not None
    require(study.plugins or {}, private=private)
    if error := file.unusable.get(study.task):
        raise error.with_traceback(None)
    require(reader_plugin(file, study.task), private=private)


def reader_plugin(file: SiteFile, task: str) -> Versions:
    """Return the plug-in that reads this site's export for the task, if one does."""
    name = plugin_of(getattr(file.exports.get(task), "reader", None))
    return {name: version_of(name)} if name else {}

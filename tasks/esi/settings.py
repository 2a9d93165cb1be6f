"""How a site describes its Casia2. Every default is a guess that the site can correct."""

from core.spec import Spec
from tasks.esi.volume import Layout
from tasks.exports.settings import ExportSettings


class XpfKeys(Spec):
    patient: str = "Patient ID"
    eye: str = "Eye"
    date: str = "Date"
    time: str = "Time"
    protocol: str = "Protocol"


class ScanSettings(ExportSettings):
    layout: Layout = Layout()
    xpf_keys: XpfKeys = XpfKeys()
    protocol: str = "Corneal Map"

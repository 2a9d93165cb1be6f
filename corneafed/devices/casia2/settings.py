"""How a site describes its Casia2. Every default is a guess that the site can correct."""

from corneafed.common.spec import Spec
from corneafed.data.exports.settings import ExportSettings
from corneafed.devices.casia2.volume import Layout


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

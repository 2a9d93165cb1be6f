"""A site's settings for its Casia2 export. Every default is a guess that the site can correct."""

from corneafed.common.spec import Spec
from corneafed.data.exports.settings import ExportSettings
from corneafed.devices.casia2.volume import Layout


class XpfKeys(Spec):
    """The key under which the .xpf file stores each detail of an exam."""

    patient: str = "Patient ID"
    eye: str = "Eye"
    date: str = "Date"
    time: str = "Time"
    protocol: str = "Protocol"


class ScanSettings(ExportSettings):
    """Export settings, plus the scans' file layout, .xpf keys and the protocol to accept."""

    layout: Layout = Layout()
    xpf_keys: XpfKeys = XpfKeys()
    protocol: str = "Corneal Map"

"""Receives the coordinator's files at a site, and checks each against its hash."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from corneafed.client.state import SiteState
from corneafed.common.blobs import blob_file
from corneafed.common.files import sha256_of, write_atomic
from corneafed.federation.file_transfer import FileChunk, FileManifest, FileRef
from corneafed.federation.messages import Refusal, RefusedError


@dataclass(frozen=True)
class FileReceiver:
    """Assembles chunks in a staging folder, then installs the files as weights or results."""

    state: SiteState
    weights: Path

    def unpack(self, manifest: FileManifest) -> tuple[str, ...]:
        """Install the manifest's files that are here, and return the hashes of the missing ones.

        Only a run in this site's ledger may send files.
        """
        if (entry := self.state.ledger().entry(manifest.run)) is None:
            raise RefusedError(Refusal.UNKNOWN_RUN)
        results = self.state.results_of(entry.job)
        destinations = {blob_file(self.weights, each.sha256): each for each in manifest.weights}
        destinations |= {results / name: each for name, each in manifest.results.items()}
        lacking = {
            each
            for destination, each in destinations.items()
            if not self._install(destination, each)
        }
        shutil.rmtree(self._incoming, ignore_errors=True)
        for each in lacking:
            self._incoming.mkdir(exist_ok=True)
            with (self._incoming / each.sha256).open("wb") as file:
                file.truncate(each.size)
        return tuple(sorted(each.sha256 for each in lacking))

    def add(self, chunk: FileChunk) -> None:
        """Write a chunk into a file that the last manifest announced."""
        part = self._incoming / chunk.sha256
        if not part.exists() or chunk.offset + chunk.content.nbytes > part.stat().st_size:
            raise RefusedError(Refusal.UNREADABLE)
        with part.open("r+b") as file:
            file.seek(chunk.offset)
            file.write(chunk.content.tobytes())

    def _install(self, destination: Path, wanted: FileRef) -> bool:
        if destination.exists() and sha256_of(destination) == wanted.sha256:
            return True
        # A model's backbones are in the store already.
        for source in (self._incoming / wanted.sha256, blob_file(self.weights, wanted.sha256)):
            if source.exists():
                content = source.read_bytes()
                if hashlib.sha256(content).hexdigest() == wanted.sha256:
                    write_atomic(destination, content)
                    return True
        return False

    @property
    def _incoming(self) -> Path:
        return self.state.folder / "incoming"

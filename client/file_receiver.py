"""Where a site takes in the coordinator's files, each checked by its hash."""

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
    state: SiteState
    weights: Path

    def unpack(self, manifest: FileManifest) -> tuple[str, ...]:
        """Returns the hashes of what it still lacks. Only a run that began here may send files."""
        if (entry := self.state.ledger().entry(manifest.run)) is None:
            raise RefusedError(Refusal.UNKNOWN_RUN)
        results = self.state.results_of(entry.job)
        places = {blob_file(self.weights, each.sha256): each for each in manifest.weights}
        places |= {results / name: each for name, each in manifest.results.items()}
        lacking = {each for place, each in places.items() if not self._fill(place, each)}
        shutil.rmtree(self._incoming, ignore_errors=True)
        for each in lacking:
            self._incoming.mkdir(exist_ok=True)
            with (self._incoming / each.sha256).open("wb") as file:
                file.truncate(each.size)
        return tuple(sorted(each.sha256 for each in lacking))

    def add(self, piece: FileChunk) -> None:
        part = self._incoming / piece.sha256
        if not part.exists() or piece.offset + piece.content.nbytes > part.stat().st_size:
            raise RefusedError(Refusal.UNREADABLE)
        with part.open("r+b") as file:
            file.seek(piece.offset)
            file.write(piece.content.tobytes())

    def _fill(self, place: Path, wanted: FileRef) -> bool:
        if place.exists() and sha256_of(place) == wanted.sha256:
            return True
        # A model's backbones are in the store already.
        for source in (self._incoming / wanted.sha256, blob_file(self.weights, wanted.sha256)):
            if source.exists():
                content = source.read_bytes()
                if hashlib.sha256(content).hexdigest() == wanted.sha256:
                    write_atomic(place, content)
                    return True
        return False

    @property
    def _incoming(self) -> Path:
        return self.state.folder / "incoming"

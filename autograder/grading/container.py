"""Gradescope's container: where its files lie, and who may open them."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

GRADESCOPE_ROOT = Path("/autograder")
SHARED_FOLDERS = ("/tmp", "/var/tmp", "/var/crash", "/run/lock", "/dev/shm", "/dev/mqueue")


@dataclass(frozen=True)
class Container:
    """`other_secrets` are those of a machine on which staff rehearse."""

    root: Path
    other_secrets: tuple[Path, ...] = ()

    @property
    def source(self) -> Path:
        return self.root / "source"

    @property
    def submission(self) -> Path:
        return self.root / "submission"

    @property
    def metadata(self) -> Path:
        return self.root / "submission_metadata.json"

    @property
    def results(self) -> Path:
        return self.root / "results" / "results.json"

    @property
    def secrets(self) -> list[Path]:
        paths = [self.metadata, self.results.parent, self.submission, *self.other_secrets]
        return [path for path in paths if path.exists()]

    def close_to_other_users(self) -> None:
        """Gradescope makes these files anew for each run, so modes set by setup.sh would be lost.

        A mode that cannot be set is left to the grader's own proof of its protections.
        """
        if self.root != GRADESCOPE_ROOT or os.geteuid() != 0:
            return
        for path in (self.source, *self.secrets):
            _take_away(path, stat.S_IRWXG | stat.S_IRWXO)
        # Without Landlock, modes alone keep student code inside its scratch folder.
        for folder in SHARED_FOLDERS:
            _take_away(Path(folder), stat.S_IWOTH)


def _take_away(path: Path, permissions: int) -> None:
    with suppress(OSError):
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~permissions)

"""Which checks to run, and how thoroughly."""

from msgspec import Struct

from autograder.course.manifest import Manifest, Part, Stage
from autograder.errors import CourseError


class Selection(Struct, frozen=True):
    stage: Stage = "final"
    parts: tuple[str, ...] = ()  # empty: all of the stage
    skip_training: bool = False
    only_training: bool = False
    seed: int = 0  # varies the checks' inputs and the worker's random numbers
    diagnose: bool = True  # False: no second try, stand-in or known mistake
    trust_earlier_parts: bool = False  # they are not run to see which need a stand-in
    stop_at_failure: bool = False  # the checks after a failure are `blocked`

    def parts_of(self, manifest: Manifest) -> tuple[Part, ...]:
        of_stage = manifest.parts_of(self.stage)
        ids = [part.id for part in of_stage]
        if not ids:
            raise CourseError("this assignment has no milestone: no part has `milestone = true`")
        for unknown in (part for part in self.parts if part not in ids):
            raise CourseError(
                f"the {self.stage} stage has no part {unknown!r}; it has {', '.join(ids)}"
            )
        return tuple(part for part in of_stage if part.id in (self.parts or ids))

    def includes(self, training: bool) -> bool:
        return not (self.skip_training if training else self.only_training)

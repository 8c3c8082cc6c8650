"""Problems that end a command with one clear line and an exit status."""


class AutograderError(Exception):
    exit_status = 3


class CheckFailed(AutograderError):
    """A check of the course, such as an audit or a build's gate, found a problem."""

    exit_status = 1


class CourseError(AutograderError):
    """The command was used wrongly, or a file of the course is wrong."""

    exit_status = 2


class GraderError(AutograderError):
    """The grader itself failed."""

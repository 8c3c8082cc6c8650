"""Where the package's own files lie."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
TEMPLATES = PACKAGE / "build" / "templates"
CONSTRAINTS = PACKAGE / "build" / "constraints.txt"
# Only a wheel has it. An editable install has the assignments beside the package.
BUNDLED_COURSE = PACKAGE / "bundled_course"

"""`python -m harness.checkstyle` checks every Java file of the repository."""

import subprocess
import sys

from harness.cache import REPOSITORY
from harness.jvm import QUICK_START
from harness.maven import CHECKSTYLE


def main() -> int:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.java"]
    sources = subprocess.check_output(listing, cwd=REPOSITORY, text=True).splitlines()
    java = ["java", *QUICK_START, "-cp", ":".join(CHECKSTYLE.class_path()), "com.puppycrawl.tools.checkstyle.Main"]
    return subprocess.call([*java, "-c", ".ci/checkstyle.xml", *sources], cwd=REPOSITORY)


if __name__ == "__main__":
    sys.exit(main())

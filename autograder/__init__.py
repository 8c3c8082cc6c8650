"""An autograder for tensor code. Test authors import `autograder.checks`; the rest is private."""

"""`python pack.py` shows what is still a stub and writes rnn-submission.zip."""

import sys

from homework.assignment import ROOT
from homework.packing import pack_most_complete, saved_module, saved_notebook

if __name__ == "__main__":
    sys.exit(0 if pack_most_complete(saved_module() + saved_notebook(), ROOT) else 1)

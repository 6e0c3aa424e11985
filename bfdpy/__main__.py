import sys

from bfdpy.cli import main

sys.exit(main())

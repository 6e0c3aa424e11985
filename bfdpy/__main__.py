import sys

from bfdpy.cli.main import main

sys.exit(main())

import sys

from fusiond.cli import main

sys.exit(main())

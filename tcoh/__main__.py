"""`python -m tcoh`, the same as the `tcoh` command."""

from tcoh.cli.main import main

raise SystemExit(main())

"""`python -m gestalt` is the `gestalt` command."""

from gestalt._cli import main

raise SystemExit(main())

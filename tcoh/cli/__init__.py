"""The `tcoh` command: flags, progress and exit codes. One file for each subcommand."""

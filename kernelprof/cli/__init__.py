"""The `kernelprof` command, one file per subcommand."""

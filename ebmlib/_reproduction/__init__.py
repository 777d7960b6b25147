"""The reproduction: the papers' experiments, the verdicts, the site and the speed benchmark."""

"""Pictures that belong together although nothing says so."""

"""The only code that knows users' file formats: scans and tables in, maps and tables out."""

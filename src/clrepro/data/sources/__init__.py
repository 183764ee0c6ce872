"""One module per dataset: from the published files to `Arrays`."""

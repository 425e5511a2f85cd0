"""The stages from a device export to published activity records."""

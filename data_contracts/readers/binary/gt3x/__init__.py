"""ActiGraph GT3X: a zip archive with the device's settings in `info.txt` and its records in `log.bin`."""

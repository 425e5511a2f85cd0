"""From a device's file to a valid `Recording`."""

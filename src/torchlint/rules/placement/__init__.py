"""TL7: devices and dtypes."""

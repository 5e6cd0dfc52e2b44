"""radseek's own method: VLAD or pretrained features, a Nyström ridge, and its calibration."""

"""The matter power spectrum: `MatterPower`, and what it needs of a dataset."""

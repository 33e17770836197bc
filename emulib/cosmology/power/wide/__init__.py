"""An emulator of spectra that is built for very wide priors."""

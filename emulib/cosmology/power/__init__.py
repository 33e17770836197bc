"""The matter power spectrum: `MatterPower`, and what it needs of a dataset.

The first call of `power` with some parameter names builds a formula. Later calls run it compiled.
In the order in which a call passes through them:

- `matter_power.py` has the methods that users call.
- `quantities.py` picks the outputs that the call means, such as the one with feedback.
- `translation.py` turns the caller's spellings into a checked point of the model's space.
- `spectrum.py` converts k and P between h units and the dataset's, and adds tails.
- The emulator inside gives ln P. That of `hmcode` is in `wide/product.py`; `nbody/` corrects it.

For training, `layout.py` checks a dataset, and `defaults.py` picks its emulator.
"""

"""Held-out predictions, and what they give: the measured error, the error bars and the card."""

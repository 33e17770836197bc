import attrs
import numpy as np

import emulib


@attrs.define
class Nearest(emulib.Learner):
    scale: float = 2.0
    x: np.ndarray = attrs.field(init=False)
    y: np.ndarray = attrs.field(init=False)

    def fit(self, x, y):
        self.x, self.y = x, y
        return self

    def predict(self, x):
        return self.y[np.abs(x[:, None] - self.x).sum(axis=2).argmin(axis=1)]


def test_a_card_shows_only_the_settings_of_a_users_learner():
    points = np.linspace(1, 2, 8)[:, None]
    space, outputs = emulib.ParameterSpace({"a": (1, 2)}), (emulib.Output("y"),)
    table = emulib.Table(space, points, outputs, {"y": points[:, 0]})
    card = emulib.ReducedBasis(Nearest()).fit(table, folds=0).card
    assert card.emulator.startswith("ReducedBasis(learner=Nearest(scale=2.0), ")


def test_a_card_starts_with_the_accuracy_over_the_whole_domain():
    card = emulib.load_card("hmcode@2")
    whole = next(check for check in card.checks if not check["partial"])
    first = str(card).splitlines()[:4]
    assert f"typical error of power is {whole['errors']['power']['rms']:.3%}" in first[0]
    assert whole["method"] in first[2]
    assert "error bars" in first[3]

"""An emulator of something that is not cosmology: the course of an epidemic, from an ODE solver."""

import attrs
import numpy as np
from scipy.integrate import solve_ivp

import emulib
from emulib_backends.learners import GaussianProcess
from emulib_backends.samplers import Sobol

DAYS = np.linspace(0, 120, 121)


@attrs.frozen
class Epidemic(emulib.Simulator):
    """The SIR model of Kermack and McKendrick (1927)."""

    name = "epidemic"
    space = emulib.ParameterSpace({"R0": (1.5, 4), "days_ill": (5, 14)})
    outputs = (
        emulib.Output("infected", axes=[emulib.Axis("t", DAYS, units="days")], log=True),
        emulib.Output("ever_infected"),
    )

    def run(self, R0, days_ill):
        def rates(t, state):
            susceptible, infected = state
            return np.array([-R0 * susceptible, R0 * susceptible - 1]) * infected / days_ill

        solution = solve_ivp(rates, (0, 120), [0.999, 0.001], t_eval=DAYS, rtol=1e-8, atol=1e-14)
        susceptible, infected = solution.y
        return {"infected": infected, "ever_infected": 1 - susceptible[-1]}


if __name__ == "__main__":
    emulib.testing.check_simulator(Epidemic())
    runs = emulib.generate(Epidemic(), Sobol(seed=0), 128)
    model = emulib.ReducedBasis(GaussianProcess()).fit(runs)
    print(model)
    print(model.predict(R0=2.5, days_ill=8, t=[30, 60], error=True))
    print("simulated:", Epidemic().simulate(R0=2.5, days_ill=8).infected.sel(t=[30, 60]).values)

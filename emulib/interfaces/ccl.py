"""The matter power spectrum inside the Core Cosmology Library."""

import warnings
from typing import Any

import numpy as np
import pyccl

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import BARYONS_2016, LIGHTEST_HIERARCHY, own_names
from emulib.cosmology.theory.linear_theory import cosmologies, log_no_wiggle
from emulib.data.arguments import flag, in_units
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces import grids, physics, recipes
from emulib.interfaces.coverage import Coverage, Needs, Universe, check_choice
from emulib.interfaces.physics import CAMB_NAMES
from emulib.numerics.arrays import Array
from emulib.storage.atomic import PathLike

_KEYS = {"omk": "Omega_k", "TCMB": "T_CMB", "nnu": "Neff", "ns": "n_s", "w0": "w0", "wa": "wa"}
"""From our names to those of a CCL cosmology."""
_THEIRS = CAMB_NAMES | _KEYS | {"mnu": "m_nu", "As": "A_s", "logT_AGN": "logT_AGN"}
_SPLITS = {split: f'mass_split="{split}"' for split in ("equal", "single", "normal")}

_K_RANGE = (1e-5, 1e4)
"""In 1/Mpc. It is wider than CCL's integrals, so CCL's own extrapolation hardly enters."""
_EARLY_ENOUGH = 4.0
"""Few galaxies lie past this redshift, and the lensing of the CMB from there is nearly linear."""
_EARLIEST = 0.012
"""The least scale factor of a table."""
_LAST_LINEAR_SLOPE = -2.8


class PowerSpectrum(pyccl.EmulatorPk):
    """A model as CCL's `matter_power_spectrum=` or, with `linear`, as its `transfer_function=`.

    The cosmology comes from CCL. The spectrum always has tails in k.

    Parameters
    ----------
    model : str, path or MatterPower, optional
        What `emulib.load` takes, or a loaded model. By default it is the shipped one for the
        `halofit_version` in CCL's `extra_parameters`, or else `hmcode`.
    linear : bool
        Give the linear spectrum.
    logT_AGN : float, optional
        Adds baryonic feedback.
    approximate_neutrinos : bool
        Treat any split of `m_nu` that the model lacks as its own.
    outside : {"compute", "reject"}
        Whether a cosmology outside the domain is computed by the model's source, or is an error.
    **parameters
        Those of the model that CCL does not know, such as `A_SN1` or `A_baryon`.

    Attributes
    ----------
    coverage : dict
        By each model that has been used, a count of the cosmologies outside its domain, to print.

    Examples
    --------
    >>> cosmo = pyccl.Cosmology(
    ...     Omega_c=0.26, Omega_b=0.048, h=0.68, n_s=0.965, sigma8=0.81,
    ...     matter_power_spectrum=PowerSpectrum("hmcode", logT_AGN=7.8),
    ... )
    """

    def __init__(
        self,
        model: MatterPower | PathLike | None = None,
        linear: bool = False,
        logT_AGN: float | None = None,
        approximate_neutrinos: bool = False,
        outside: str = "compute",
        **parameters: float | str,
    ) -> None:
        self.model = grids.matter_power("hmcode" if model is None else model)
        self._follows_recipe = model is None
        self.outside = check_choice(outside)
        self.coverage: dict[str, Coverage] = {}
        self.linear = flag("linear", linear)
        self.logT_AGN = grids.optional_number("logT_AGN", logT_AGN, "1")
        self.approximate_neutrinos = flag("approximate_neutrinos", approximate_neutrinos)
        self.parameters = parameters
        self._kind = grids.kind_of(self.model, not self.linear)
        for name in parameters:
            if name not in (*own_names(self.model.space), "nrun", *BARYONS_2016):
                raise SettingError(
                    f"PowerSpectrum has no setting {name}; the cosmology comes from CCL"
                )
        if self.linear and logT_AGN is not None:
            raise SettingError(
                "the linear spectrum has no feedback; remove logT_AGN or linear=True"
            )

    def __repr__(self) -> str:
        settings = f"linear={self.linear}, logT_AGN={self.logT_AGN}, **{self.parameters}"
        return f"PowerSpectrum({self.model.label}, {settings})"

    def _get_pk_at_a(self, cosmo: pyccl.Cosmology, a: Any) -> tuple[Array, Array]:
        z = 1 / in_units("a", a, "1") - 1
        model, cosmology, _ = self._universe(cosmo, np.max(z, initial=0))
        return grids.table(model, self._kind, z, cosmology)

    def _get_pk2d(self, cosmo: pyccl.Cosmology) -> pyccl.Pk2D:
        z = grids.redshifts(self._model(cosmo), self._kind, 1 / _EARLIEST - 1)[::-1]
        model, cosmology, _ = self._universe(cosmo, z[0])
        k, power = grids.table(model, self._kind, z, cosmology, *_K_RANGE)
        if self.linear:
            k, power = _for_halofit(k, power)
        if z[0] < _EARLY_ENOUGH:
            warnings.warn(
                f"{model.label} ends at z={z[0]:g}, and CCL can't refuse a higher z: P there "
                "is only a rough continuation towards linear theory",
                stacklevel=2,
            )

        cosmo.compute_growth()  # CCL scales the table by it to earlier times, and assumes it exists
        a = 1 / (1 + z)
        earlier = _earlier_times(a)
        if len(earlier):
            growth = cosmo.growth_factor(np.append(earlier, a[:2])) / cosmo.growth_factor(a[0])
            linear = power[0] if self.linear else _linear(model, k, z[0], cosmology, power[0])
            power = np.vstack([_towards_linear(power[:2], linear, growth[:-2], growth[-1]), power])
        return pyccl.Pk2D(
            a_arr=np.append(earlier, a), lk_arr=np.log(k), pk_arr=np.log(power), extrap_order_hik=1
        )

    def _model(self, cosmo: pyccl.Cosmology) -> MatterPower:
        if not self._follows_recipe:
            return self.model
        camb = _camb_settings(cosmo)
        stated = {*self.parameters, *camb}
        # Those parameters belong to the recipe that CCL gives CAMB unless it is told another.
        is_2016 = any(name in stated or CAMB_NAMES[name] in stated for name in BARYONS_2016)
        version = camb.get("halofit_version", "mead" if is_2016 else None)
        return grids.matter_power(recipes.model_for(version))

    def _universe(self, cosmo: pyccl.Cosmology, zmax: float) -> Universe:
        model = self._model(cosmo)
        coverage = self.coverage.setdefault(model.label, Coverage(model, self.outside))
        return coverage.universe(self._cosmology(model, cosmo), Needs(zmax=zmax))

    def _cosmology(self, model: MatterPower, cosmo: pyccl.Cosmology) -> dict[str, Any]:
        self._check_role(cosmo)
        _check_physics(model.label, cosmo)
        h, masses = cosmo["h"], np.array(cosmo["m_nu"], float)
        settings = physics.defaults(model) | {ours: cosmo[key] for ours, key in _KEYS.items()}
        settings["H0"] = 100 * h
        settings["ombh2"] = cosmo["Omega_b"] * h**2
        settings["omch2"] = cosmo["Omega_c"] * h**2
        settings["mnu"] = masses.sum()
        # CCL fills in sigma8 once it has computed it, so only A_s tells which of the two was given.
        if np.isnan(cosmo["A_s"]):
            settings["sigma8"] = cosmo["sigma8"]
        else:
            settings["As"] = cosmo["A_s"]

        own = self._own_parameters(model, cosmo)
        cosmology = physics.supported(model, settings | own, _THEIRS)
        opt_in = "approximate_neutrinos=True"
        split = physics.Split(_split(masses), self.approximate_neutrinos, _SPLITS, opt_in)
        cosmology |= split.keyword(model, masses.sum())
        if cosmology.get("mass_split") == split.name == "normal" and "mnu" in cosmology:
            # CCL always shares the mass. Models do as CAMB does, only above the lightest sum.
            cosmology["mnu"] = max(cosmology["mnu"], LIGHTEST_HIERARCHY + 1e-6)
        return cosmology

    def _own_parameters(self, model: MatterPower, cosmo: pyccl.Cosmology) -> dict[str, Any]:
        """The keywords of this object, with what `extra_parameters` asks of CAMB."""
        own = dict(self.parameters)
        if self.logT_AGN is not None:
            own["logT_AGN"] = self.logT_AGN
        camb = _camb_settings(cosmo)
        version = camb.pop("halofit_version", None)
        feedback = {
            name: camb.pop(CAMB_NAMES[name])
            for name in ("logT_AGN", *BARYONS_2016)
            if CAMB_NAMES[name] in camb
        }
        for name, value in camb.items():
            physics.check_camb_setting(model, name, value, "remove it from extra_parameters")
        if self.linear:
            return own

        if version is not None:
            where = "halofit_version in extra_parameters"
            opt_in = 'set matter_power_spectrum="camb"'
            has_feedback = "logT_AGN" in own | feedback
            recipes.check_recipe(model, version, has_feedback, where, opt_in)
        if version == "mead2020_feedback" and self.logT_AGN is None:
            feedback.setdefault("logT_AGN", physics.CAMB_LOGT_AGN)
        for name, value in feedback.items():
            if own.setdefault(name, value) != value:
                raise SettingError(
                    f"{name}={own[name]} differs from {value} in extra_parameters; remove one"
                )
        if cosmo.baryons is not None and _has_feedback(own):
            raise SettingError(
                "the model's feedback and baryonic_effects would count it twice; remove one of them"
            )
        return own

    def _check_role(self, cosmo: pyccl.Cosmology) -> None:
        if cosmo.lin_pk_emu is self and not self.linear:
            raise SettingError(
                "transfer_function needs the linear spectrum; pass PowerSpectrum(..., linear=True)"
            )
        if cosmo.nl_pk_emu is self and self.linear:
            raise SettingError(
                'matter_power_spectrum needs linear=False; for linear theory, set it to "linear"'
            )


def _camb_settings(cosmo: pyccl.Cosmology) -> dict[str, Any]:
    return dict((cosmo["extra_parameters"] or {}).get("camb") or {})


def _check_physics(label: str, cosmo: pyccl.Cosmology) -> None:
    if cosmo.mg_parametrization.mu_0 != 0:
        raise UnsupportedError(f"{label} has no modified gravity; remove mg_parametrization")
    if cosmo.to_dict()["Omega_g"] is not None:
        raise UnsupportedError(f"{label} has the standard density of radiation; remove Omega_g")
    if abs(cosmo["T_ncdm"] - pyccl.DefaultParams.T_ncdm) > 3e-4:
        raise UnsupportedError(f"{label} has the standard temperature of neutrinos; remove T_ncdm")
    if isinstance(cosmo, pyccl.CosmologyCalculator) and any(cosmo._input_arrays.values()):
        raise UnsupportedError(
            f"{label} can't follow the tables of a CosmologyCalculator; ask it with a plain "
            "Cosmology that has the same parameters"
        )


def _linear(
    model: MatterPower, k: Array, z: float, cosmology: dict[str, Any], power: Array
) -> Array:
    """The model's linear spectrum, or else a smooth one that meets `power` on large scales."""
    if model.has("power_linear"):
        return model.linear_power(k, z, extrapolate=True, **cosmology)
    points = model.points(cosmology)[0]
    smooth = np.exp(log_no_wiggle(cosmologies(model.space, points), k)[0])
    large_scales = (k > 1e-3) & (k < 0.03)
    return smooth * np.median((power / smooth)[large_scales])


def _has_feedback(parameters: dict[str, Any]) -> bool:
    """Whether HMcode's parameters are other than those of gravity alone."""
    gravity = {name: physics.ASSUMED[name][0] for name in BARYONS_2016}
    changed = any(parameters.get(name, value) != value for name, value in gravity.items())
    return changed or "logT_AGN" in parameters


def _split(masses: Array) -> str:
    """Our name for a list of masses, from which CCL has left out the lightest."""
    if len(masses) == 3 and np.allclose(masses, masses[0], rtol=1e-3):
        return "equal"
    if len(masses) < 2:
        return "single"
    # In the normal hierarchy, the two lighter masses are close, and the heaviest stands apart.
    middle, heaviest = np.sort(masses)[-2:]
    gap = heaviest**2 - middle**2
    lightest = masses.min() if len(masses) == 3 else 0.0
    is_normal = 2.3e-3 < gap < 2.7e-3 and middle**2 - lightest**2 < 1e-4
    return "normal" if is_normal else ", ".join(f"{mass:.3g}" for mass in masses)


def _for_halofit(k: Array, power: Array) -> tuple[Array, Array]:
    """A linear table that ends with a slope above -3, far past any k that is used.

    CCL's Halofit seeks the scale at which the variance is 1 at every time of the table. At early
    times there is none, unless the variance grows without end.
    """
    beyond = np.geomspace(1, 10, 9)[1:]
    ending = power[:, -1:] * beyond**_LAST_LINEAR_SLOPE
    return np.append(k, k[-1] * beyond), np.hstack([power, ending])


def _earlier_times(a: Array) -> Array:
    """Ascending scale factors before those of `a`, in steps that start as its first and grow."""
    steps = np.log(a[0] / a[1]) * 1.2 ** np.arange(16)
    earlier = a[0] * np.exp(np.cumsum(steps))[::-1]
    return earlier[earlier > _EARLIEST]


def _towards_linear(power: Array, linear: Array, growth: Array, next_growth: float) -> Array:
    """P where the growth factor is `growth` times that of `power[0]`.

    `power[1]` is at `next_growth`. The linear part goes as D^2. The rest starts with the model's
    own exponent, and soon goes as D^4, as at one loop.
    """
    excess = power - np.outer([1, next_growth**2], linear)
    large = (excess > 0.1 * linear).all(axis=0)
    exponent = np.full(len(linear), 4.0)
    own_exponent = np.log(excess[1, large] / excess[0, large]) / np.log(next_growth)
    exponent[large] = np.clip(own_exponent, 2, 6)
    D = growth[:, None]
    return linear * D**2 + excess[0] * D**4 * np.exp((exponent - 4) * (D**6 - 1) / 6)

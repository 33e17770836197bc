"""How each code is called, as its own documentation advises. Each imports only what it needs."""

# ruff: noqa: RUF012

import numpy as np

K = np.geomspace(1e-3, 8, 420)
CENTRE = {"ommh2": 0.14, "ombh2": 0.0224, "h": 0.7, "ns": 0.96, "sigma8": 0.8, "w0": -1.0}


class Code:
    """`prepare` makes the code's own input, and is not timed. `call` returns NumPy arrays."""

    batches = False

    def prepare(self, cosmologies, z):
        return cosmologies[0], np.atleast_1d(z)


class Hmcode(Code):
    name, package, batches = "hmcode", "emulib", True
    centre = CENTRE | {"wa": 0.1, "mnu": 0.06}

    def __init__(self):
        import emulib

        self.model = emulib.load(self.name)

    def prepare(self, cosmologies, z):
        if len(cosmologies) == 1:
            return cosmologies[0], z
        return {name: np.array([each[name] for each in cosmologies]) for name in self.centre}, z

    def call(self, given):
        return self.model.power(K, given[1], **given[0])


class Coyote(Hmcode):
    name, centre = "coyote", CENTRE


class CosmoPower(Code):
    name, package, batches = "cosmopower-jax", "cosmopower-jax", True
    centre = dict(ombh2=0.0224, omch2=0.12, h=0.7, ns=0.96, logA=3.0, c_min=2.6, eta_0=0.7)

    def __init__(self):
        import jax
        from cosmopower_jax.cosmopower_jax import CosmoPowerJAX

        emulator = CosmoPowerJAX(probe="mpk_nonlin")
        self.k, self.predict = np.asarray(emulator.modes), jax.jit(emulator.predict)

    def prepare(self, cosmologies, z):
        return np.array(
            [[*each.values(), one] for each in cosmologies for one in np.atleast_1d(z)], np.float32
        )

    def call(self, rows):
        return np.asarray(self.predict(rows))


class MiraTitan(Code):
    """On its own 351 k. Making the `Cosmology` is not timed."""

    name, package, centre = "Mira-Titan IV (CCL)", "pyccl", Hmcode.centre

    def __init__(self):
        import pyccl

        self.cosmology, self.emulator = pyccl.Cosmology, pyccl.CosmicemuMTIVPk("tot")

    def prepare(self, cosmologies, z):
        (c,) = cosmologies
        cold = (c["ommh2"] - c["ombh2"] - c["mnu"] / 93.14) / c["h"] ** 2
        same = {name: c[name] for name in ("h", "sigma8", "w0", "wa")}
        baryons = c["ombh2"] / c["h"] ** 2
        cosmology = self.cosmology(
            Omega_c=cold, Omega_b=baryons, n_s=c["ns"], m_nu=c["mnu"], mass_split="equal", **same
        )
        return cosmology, 1 / (1 + np.atleast_1d(z))

    def call(self, given):
        return self.emulator.get_pk_at_a(*given)


class Euclid(Code):
    """Only the non-linear boost, on its own 613 k. A spectrum also needs a linear one."""

    name = package = "euclidemu2"
    centre = dict(As=2.1e-9, ns=0.96, Omb=0.046, Omm=0.29, h=0.7, mnu=0.06, w=-1.0, wa=0.1)

    def __init__(self):
        import euclidemu2

        self.emulator = euclidemu2.PyEuclidEmulator()

    def call(self, given):
        return self.emulator.get_boost(*given)


class Camb(Code):
    """HMcode-2020 at default accuracy, with the linear spectrum cut at 10/Mpc to favour it."""

    name, package = "CAMB", "camb"
    centre = dict(ombh2=0.0224, omch2=0.12, H0=70, ns=0.96, As=2.1e-9, mnu=0.06)

    def call(self, given, k=K, kmax=10, halofit_version="mead2020"):
        import camb

        cosmology, z = given
        settings = camb.set_params(**cosmology, WantCls=False, halofit_version=halofit_version)
        settings.set_matter_power(z[::-1].tolist(), kmax=kmax, nonlinear=True, silent=True)
        return (
            camb.get_results(settings)
            .get_matter_power_interpolator(hubble_units=False, k_hunit=False)
            .P(z, k)
        )

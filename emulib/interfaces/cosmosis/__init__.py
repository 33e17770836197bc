"""A model as a CosmoSIS module, in the place of the standard library's `camb` or after it.

CosmoSIS loads a module from a file, so give it a file of one line::

    from emulib.interfaces.cosmosis import cleanup, execute, setup

It writes P(z, k) in (Mpc/h)^3, at k in h/Mpc; and `sigma_8`, `S_8`, `A_s` and `sigma_12`, where the
model can derive them. Those are today's, whatever `zmin` is. In a section called `camb`, or with a
`mode`, it takes the place of that module, with its options. These are its own:

| option | default; and in the place of `camb` | meaning |
|---|---|---|
| `model` | that of the `halofit_version` | what `emulib.load` takes |
| `sections` | `matter_power_nl` and `matter_power_lin`; all | which to write |
| `zmin`, `zmax`, `nz` | 0, 5, 150; 0, 3.01, 150 | evenly spaced |
| `kmin`, `kmax`, `nk` | the range trained at every h, 500; 7e-5, 10, 200 | evenly spaced in ln k |
| `extrapolate` | `F`, or `T` with `kmax_extrapolate` | allows k in the tails |
| `outside` | `compute` | or `reject`, for points outside the domain |
| `approximate_neutrinos` | `F` | accepts the model's split of the neutrinos' mass |
| `ignore` | none | settings that are meant for CAMB alone |
| a `Choice` of the model's own | | its word |

`sections` is refused if `mode`, `nonlinear` or `power_spectra` asks for others.
In the place of `camb`, the tails below the range, and up to twice its end, need no asking.

It reads `logT_AGN`, `A` and `eta` in `halo_model_parameters`, and the standard library's names in
`cosmological_parameters`. In each row, the first that is present counts.

| quantity | names |
|---|---|
| Hubble constant | `h0`, `hubble`, `cosmomc_theta` |
| baryons | `ombh2`, `omega_b`, `baryon_fraction` |
| matter | `omch2`, `ommh2`, `omega_m`, `omega_c`, `omega_lambda` |
| amplitude | `sigma_8_input`, `sigma_8`, `S_8_input`, `S_8`, `A_s`, `A_s_1e9`, `log1e10As` |
| neutrinos | `mnu`, `omnuh2`, `omega_nu`; with `num_massive_neutrinos` |

`sigma8_input` is another name for `sigma_8_input`. CAMB reads neither that nor `S_8_input`, so
where it computes the CMB, sample `A_s`, `sigma_8` or `S_8`. A `sigma_8` that CAMB computed counts
only if the model can't take `A_s`, and CAMB's `zmin` is 0. A value that an earlier module computes
is only seen at each point, where an error is logged and gives zero likelihood, unless `debug = T`.
"""

from emulib.interfaces.cosmosis.module import cleanup, execute, setup

__all__ = ["cleanup", "execute", "setup"]

"""Reads and writes datasets and models, in the formats of docs/formats.md.

- Datasets: `dataset_file`, with `packing` and `transform_coding` for `precision=`.
- Models: `model_file`. `codec` turns objects into JSON and arrays, `migrations` updates those of
  older formats, and `load_check` tries the loaded model.
- Reading within the `limits`: `hdf5`, `netcdf`, `numpy_file` and `checksum`.
- Writing whole files, one writer at a time: `atomic` and `locking`.
"""

"""Runs a simulator at many points, and keeps the results. Start at `runner.generate`.

- What to run: `recipe`, which `recipe_file` reads from TOML.
- Where: `dispatch` hands each run to an executor. Its task, in `isolation`, waits for a `child`
  process, whose program is `worker`.
- Keeping runs: each goes into the `journal` as it ends. Then `assembly` makes a table of them, and
  `merging` adds that to the dataset's earlier runs.
- Never mixing codes: `records` compares recipes, and `fingerprint` and `watch` the simulator's code
  and files.
- Failures: `ending` and `redaction` word their reasons, and `failure_regions` maps them.
"""

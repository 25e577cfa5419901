"""The finished runs of a benchmark on disk, so that it can resume and be reported on later.

Read the modules in this order:

- `records`: the format of the JSON files.
- `run_store`: naming, finding and saving runs.
- `digests`, `fingerprints` and `own_sources`: the identity of the data and the model in a run's name.
- `stale_runs`: runs of older code that may stand in for missing ones.
- `manifest`: which runs make up the latest benchmark.
- `reconstruction`: a manifest for a folder that has none.
"""

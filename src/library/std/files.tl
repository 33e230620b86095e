# Files, folders and JSON.

# Reads a [file](files.md), whose type is known before the run. `like` gives the type for a run-time path.
fn load(path: str, *, like=none, columns=none, dtype=none, missing=none, header=none, decimal=none, encoding=none) {
    _load(path, like, columns, dtype, missing, header, decimal, encoding)
}
# Writes a [file](files.md) whole, or leaves the old one. `append` adds to a text or a table.
fn save(path: str, value, *, append: bool = false) => _save(path, value, _constant(append, "`append`"))
# For a constant path, a constant: whether the file was there before the run.
fn exists(path: str) => _exists(path)
# The matching paths, sorted, as `str[n]`. `**` crosses folders.
fn glob(pattern: str) => _glob(pattern)
# A file's lines without their ends, as `str[n]`. `lines("-")` is [standard input](text.md#standard-input) as it comes.
fn lines(path: str) => _lines(path)

# The value in a JSON text, with the structure and types of `like`.
fn parse_json(text: str, like) => _parse_json(text, like)
# As Python's `json.dumps` with `ensure_ascii=False`. Tensors are nested arrays.
fn to_json(value) => _to_json(value)

# Writes a line chart of a record of 1-d tensors to an .svg file. `log` is for the vertical axis.
fn plot(path: str, series, x=none, title: str = none, log: bool = false) {
    if _kind(series) != "record" or len(series) == 0 {
        _needs("a record of series", series, "name each, as in `{train: losses}`")
    }
    x = if x == none { none } else { _series(x) }
    for name in keys(series) {
        series[name] = _series(series[name])
        let counts = [len(series[name]), len(_or(x, series[name]))]
        _require(counts[0] == counts[1], "needs a value for each `x`, but got {} for {}", counts)
    }
    _plot(path, series, x, _or(title, ""), log)
}

fn _series(values) {
    values = if _kind(values) in ["list", "sequence"] { tensor(values, f64, cpu) } else { values }
    if not _is_tensor(values) or values.ndim != 1 { _needs("1-d tensors", values) }
    values
}

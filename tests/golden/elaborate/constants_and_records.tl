# Calls, records, closures and constants dissolve. Only tensor work is left.
let config = {width: 4 * 2, gain: 0.5}
fn scaled(f) => fn(x) => f(x) * config.gain
print(scaled(exp)(ones(config.width)))

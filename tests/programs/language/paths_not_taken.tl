# A path that does not run leaves no trace: not in the order of keys, nor in what a closure sees.
let never = ones(1).item() > 2
let r = {a: 1, b: {c: 2, d: 3}}
if never { r = {b: {d: 4, c: 5}, a: 6} }
print(r)

fn reader(x) {
    let c = 1
    fn f() => c
    if x.sum() > 0 { return f }
    c = 3
    f
}
fn reader_from_loop(x) {
    let c = 1
    fn f() => c
    for v in x { if v > 0 { return {f} } }
    c = 3
    {f}
}
print(reader(ones(2))(), reader(-ones(2))(), reader_from_loop(ones(2)).f(), reader_from_loop(-ones(2)).f())

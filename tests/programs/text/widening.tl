# Lists of strings of different lengths become one of run-time length.
let words = lines("words.txt")
let long, log = [], {names: ["first"], count: 0}
for i, word in enumerate(words) {
    if len(word) < 5 { continue }
    long += [word]
    log.names = log.names + [word.upper(), f"{i}"]
    log.count += 1
}
print(long, log, long == ["apple", "fig tree", "apple"], long != long[:2], long[::-1], long[1:2] + long[-1:], long[5:])
let kept = if len(words) > 2 { ["a", "b"] } else { [] }
while len(kept) < 5 { kept = kept + kept[:1] }
let first, rest = words[3].split()
print(kept, first, rest, [w for w in ["pear", "kiwi", "apple"] if w in words], list(words[0]))
# Two lists that grow from one do not meet.
let base = long + ["x"]
let a, b = base + ["a"], base + ["b"]
print(a[-2:], b[-2:], len(base), ["no", "yes"][tensor([1, 1, 0])], unique(words))
for word, n in zip(words, arange(2)) { print(word, n) }
for batch in batches({name: ["a", "b", "c"], n: arange(3)}, 2) { print(batch) }
fn count(items: str[n], weights: i64[n]) => n
print(count(words, arange(5)), count(["a"], arange(1)))

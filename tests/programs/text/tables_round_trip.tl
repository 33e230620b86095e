# Beyond the reference. Every text comes back as it was.
let odd = ["", " ", " a ", "=1", "'=1", "''-2", "'", "\t", "\r", "a\r\nb", "\"", " \"q\"", "a, \"b\"", "NA", "# c", "1,5", "é;", "\ufeffx", "total", ""]
for path in ["a.csv", "a.tsv", "a.jsonl"] {
    save(path, {text: odd})
    let alone = load(path, like={text: str[_]}).text
    save(path, {"=a": odd, A: odd, a: arange(len(odd)) / 3, yes: arange(len(odd)) > 3})
    let table = load(path, like={A: str[_], a: f32[_], "=a": str[_], yes: bool[_]})
    print(alone == odd, table.A == odd, table["=a"] == odd, table.a.equal(arange(len(odd)) / 3), table.yes.sum())
}
save("empty.csv", {name: [], n: zeros(0)})
print(load("empty.csv", like={name: str[_], n: i64[_]}))
save("empty.csv", {n: 1, name: "b"}, append=true)
save("empty.csv", {name: ["c"], n: [none]}, append=true)
print(lines("empty.csv"), load("empty.csv", columns=["n"], missing=-1))
for i in range(3) { save("plain.csv", full([1, 2], i), append=true) }
print(load("plain.csv"))

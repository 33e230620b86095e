# Each method gives the same on a constant and on a string that only the run knows.
fn show(s) {
    print(s.split(), s.split(none, 1), s.split(" "), s.split("a", 1), s.split(maxsplit=0), len(s.splitlines()), s.splitlines(true))
    print([s.strip(), s.lstrip(), s.rstrip(), s.strip(" aé"), s.upper(), s.lower(), s.replace("a", "<>"), s.replace("", "-", 3)])
    print(s.find("a"), s.find("é", 2), s.find("a", -3), s.find("a", 1, 3), s.find(""), s.find("", 99), s.find("", 3, 2))
    print(s.startswith(" "), s.endswith(["a", "b"]), s.startswith(""), len(s), [s[1:], s[:-2], s[::-1], s[1::2], s[4:1:-2], s[9:2]])
}
for s in ["", "a", " ab  aé\tΣΑΣ ßa ", "one\r\ntwo\rthree\u2028\x1cfour\n\n"] {
    show(s)
    show(from_utf8(utf8(s)))
}
let long = "".join([f"{i}é" for i in range(300)])
for s in [long, from_utf8(utf8(long))] { print(s[700], s[-1], s[640:650], s.find("299"), s.find("é", 1000), len(s)) }
print(int(" -1_000\n"), int("+7"), float(" 1e-3 "), float("-inf"), float(".5"), float("1_0.5"), "\ud83d\ude00" == "😀", "-".join("abc"))

# Unrolling could not keep these lists constant, so the ranges stay real loops.
# report: kernels <= 6
let words, total, seen = lines("words.txt"), zeros(3), []
for i in range(200) {
    total += i * 0.5
    if total[0] > 9000 { seen += [f"{i}"] }
}
for epoch in range(200) {
    let long = []
    for word in words { if len(word) > 4 { long += [word] } }
    total = total * 0.5 + len(long) * epoch
}
print(seen, total)

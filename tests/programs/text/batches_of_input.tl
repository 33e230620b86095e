for number, batch in enumerate(batches(lines("-"), 2), 1) {
    print(number, batch)
    if number == 2 { break }
}
for line in lines("-") {
    if line == "" { continue }
    print(len(line))
    if line == "end" { exit() }
}
print("never")

for i, line in enumerate(lines("-")) {
    let request = parse_json(line, like={text: str, weight: float})
    print(to_json({i, words: request.text.split(), score: utf8(request.text).float().sum() * request.weight}))
}
exit(0)
print("never")

# Beyond the reference.
let odd = {text: "é\"\n\x01", none_: none, numbers: [1, 2.0, 1e22, nan, -inf, true], x: tensor([[0.1, 1874]]), names: lines("words.txt")[:2]}
print(to_json(odd), to_json([]), to_json({}), to_json(zeros(2, 0)))
let like = {text: str, x: f32[_, 2], names: str[2], numbers: [int, float, float, float, float, bool]}
print(parse_json(to_json(odd), like=like).x[0, 0] == odd.x[0, 0], parse_json(to_json(odd), like).numbers, like.x, like.names)
save("odd.json", odd)
print(load("odd.json", like=like).names, parse_json("[]", f32[_, 8]).shape, parse_json("{\"a.b\": {\"c\": [4]}}", {"a.b": {c: i8[_]}}))
save("rows.jsonl", {id: [1, 2], v: eye(2), meta: [{tag: "a"}, {tag: none}]})
save("rows.jsonl", {v: tensor([2.0, 3]), meta: {}, id: 3}, append=true)
print(lines("rows.jsonl")[2], load("rows.jsonl", like={v: f16[_, 2], meta: {tag: str[_]}}))

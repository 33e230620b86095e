# Semantic search. It embeds the lines of a file (`corpus=notes.txt`), and then answers each line of standard input
# with a line of JSON that has the `top` nearest ones.
#
#     echo "Am I allowed to sell copies?" | tl run examples/search.tl
import "minilm.tl" as model

let path = arg("corpus", if exists("licence.txt") { "licence.txt" } else { "examples/licence.txt" })
let texts = [line.strip() for line in lines(path)]
let rows = tensor([row for row, text in enumerate(texts) if text != ""])
assert(len(rows) > 0, f"{path} has no text")

fn embed(texts) {
    let batch = model.tok.encode_batch(texts, max_length=256)
    model.embed(batch.ids, batch.mask)
}

# Lines of about one length share a batch, which then needs little padding.
rows = rows[tensor([len(text) for text in texts[rows]]).argsort()]
let index = cat([embed(batch) for batch in progress(batches(texts[rows], 32))])

for query in lines("-") {
    let scores, nearest = (index @ embed([query])[0]).topk(min(arg("top", 3), len(rows)))
    let found = rows[nearest]
    print(to_json({query, texts: texts[found], lines: found + 1, scores}))
}

-- Edits a program as a user would, and checks what Neovim then shows. The script `test` runs this.
local function wait_for(what, condition)
  assert(vim.wait(60000, condition, 10), "timed out waiting for " .. what)
end

local function expect(found, expected)
  assert(vim.deep_equal(found, expected), vim.inspect(found) .. " is not " .. vim.inspect(expected))
end

local function lines()
  return vim.api.nvim_buf_get_lines(0, 0, -1, true)
end

-- Asks about the first match of a pattern.
local function ask(method, pattern)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search(pattern) > 0, pattern)
  local answers = vim.lsp.buf_request_sync(0, "textDocument/" .. method, vim.lsp.util.make_position_params(0, "utf-16"), 60000)
  return select(2, next(answers)).result
end

vim.fn.writefile({ "fn twice(x) => x + x" }, "lib.tl")
vim.fn.writefile({
  'import "lib.tl" as lib',
  "@cpu let größe = {rows: randn(4, 8)}",
  "@cuda let y = lib.twice( größe.rows )",
  'print("😀", größe, nope)',
  "print(y @ y)",
}, "main.tl")
vim.cmd.edit("main.tl")
expect(vim.bo.filetype, "tl")

wait_for("two errors", function() return #vim.diagnostic.get(0) == 2 end)
local unknown = vim.diagnostic.get(0, { lnum = 3 })[1]
expect(lines()[4]:sub(unknown.col + 1, unknown.end_col), "nope")

vim.api.nvim_buf_set_lines(0, 3, 5, true, { 'print("😀", größe, y)' })
wait_for("the errors to go", function() return #vim.diagnostic.get(0) == 0 end)
local function hints()
  return vim.inspect(vim.lsp.inlay_hint.get({ bufnr = 0 }))
end
wait_for("hints", function() return hints():find(": f32[4, 8] @cuda(0)", 1, true) and hints():find("wait for the GPU") end)
wait_for("colours", function() return (vim.lsp.semantic_tokens.get_at_pos(0, 0, 19) or {})[1] end)
expect(vim.lsp.semantic_tokens.get_at_pos(0, 0, 19)[1].type, "namespace")

assert(ask("hover", "twice").contents.value:find("-> f32[4, 8] @cuda(0)", 1, true))
expect(vim.fs.basename(ask("definition", "twice").uri), "lib.tl")
expect(#ask("references", "größe"), 3)
expect(ask("completion", [[größe\.\zs]])[1].label, "rows")
expect(ask("signatureHelp", [[twice(\zs]]).signatures[1].label, "twice(x)")
expect(#ask("documentSymbol", "y"), 3)

vim.fn.cursor(2, 10)
vim.lsp.buf.rename("data")
wait_for("the rename", function() return lines()[4] == 'print("😀", data, y)' end)
vim.lsp.buf.format({ timeout_ms = 60000 })
expect(lines()[3], "@cuda let y = lib.twice(data.rows)")
print("Neovim: every check passed\n")

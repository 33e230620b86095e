-- Starts `tl lsp` for `.tl` files, which Neovim would take for Teal. It needs Neovim 0.11 or later.
vim.filetype.add({ extension = { tl = "tl" } })
vim.lsp.config("tl", { cmd = { "tl", "lsp" }, filetypes = { "tl" }, root_markers = { ".git" } })
vim.lsp.enable("tl")

vim.api.nvim_create_autocmd("FileType", {
  pattern = "tl",
  callback = function(event)
    local options = vim.bo[event.buf]
    options.commentstring, options.shiftwidth, options.expandtab = "# %s", 4, true
    vim.lsp.inlay_hint.enable(true, { bufnr = event.buf })
  end,
})

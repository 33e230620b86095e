// Starts `tl lsp` for tl's files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/** @returns {Promise<void>} */
exports.activate = () => {
  const [command, ...args] = workspace.getConfiguration("tl").get("command");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "tl" }));
  const synchronize = { fileEvents: workspace.createFileSystemWatcher("**/*.{tl,safetensors,npy,npz,json,csv}") };
  client = new LanguageClient("tl", "tl", { command, args }, { documentSelector, synchronize });
  return client.start();
};

/** @returns {Promise<void> | undefined} */
exports.deactivate = () => client?.stop();

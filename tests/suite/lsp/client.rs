//! A small client for `tl lsp`.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use lsp_server::{Message, Notification, Request, ResponseError};
use serde_json::{Value, json};

use crate::support::{Backend, Scratch, tl};

pub struct Client {
    pub folder: Scratch,
    server: Child,
    output: BufReader<ChildStdout>,
    texts: HashMap<String, String>,
    /// The latest diagnostics of each URI.
    published: HashMap<String, Value>,
}

impl Client {
    /// The server's cache of models is empty.
    pub fn start() -> Self {
        let (folder, mut command) = (Scratch::new(), tl(Backend::Cpu));
        command
            .arg("lsp")
            .env("HF_HUB_CACHE", folder.path().join("cache"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let (output, (texts, published)) = (BufReader::new(server.stdout.take().unwrap()), Default::default());
        let mut client = Self { folder, server, output, texts, published };
        client.request("initialize", json!({"rootUri": client.uri(""), "capabilities": {}})).unwrap();
        client
    }

    pub fn uri(&self, name: &str) -> String {
        format!("file://{}/{}", self.folder.path().display(), name.replace(' ', "%20"))
    }

    pub fn send_bytes(&mut self, payload: &[u8]) {
        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(&[format!("Content-Length: {}\r\n\r\n", payload.len()).as_bytes(), payload].concat()).unwrap();
    }

    fn send(&mut self, message: Message) {
        message.write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(Notification { method: method.into(), params }.into());
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, ResponseError> {
        self.send(Request { id: 1.into(), method: method.into(), params }.into());
        loop {
            match Message::read(&mut self.output).unwrap().expect("the server is running") {
                Message::Response(response) => return response.response_result,
                Message::Notification(Notification { params, .. }) if params["uri"].is_string() => {
                    self.published.insert(params["uri"].as_str().unwrap().into(), params["diagnostics"].clone());
                }
                _ => {}
            }
        }
    }

    /// Opens or changes a document.
    pub fn edit(&mut self, name: &str, text: &str) {
        let uri = self.uri(name);
        match self.texts.insert(name.into(), text.into()) {
            None => {
                self.notify("textDocument/didOpen", json!({"textDocument": {"uri": uri, "version": 1, "text": text}}))
            }
            Some(_) => self.notify(
                "textDocument/didChange",
                json!({"textDocument": {"uri": uri, "version": 2}, "contentChanges": [{"text": text}]}),
            ),
        }
    }

    /// A request at the end of the first occurrence of `before`.
    pub fn ask(&mut self, method: &str, name: &str, before: &str, mut params: Value) -> Result<Value, ResponseError> {
        let text = &self.texts[name];
        let lines = Vec::from_iter(text[..text.find(before).unwrap() + before.len()].split('\n'));
        params["position"] =
            json!({"line": lines.len() - 1, "character": lines[lines.len() - 1].encode_utf16().count()});
        params["textDocument"] = json!({"uri": self.uri(name)});
        self.request(&format!("textDocument/{method}"), params)
    }

    pub fn at(&mut self, method: &str, name: &str, before: &str) -> Value {
        let range = json!({"start": {"line": 0, "character": 0}, "end": {"line": 9999, "character": 0}});
        self.ask(method, name, before, json!({"range": range})).unwrap()
    }

    /// Each as `line:character severity message`. A hover is answered only after the edits before it are analysed.
    pub fn diagnostics(&mut self, name: &str) -> Vec<String> {
        self.request("textDocument/hover", json!({})).unwrap();
        let all = self.published[&self.uri(name)].as_array().unwrap().iter();
        all.map(|it| format!("{} {} {}", place(&it["range"]["start"]), it["severity"], it["message"].as_str().unwrap()))
            .collect()
    }
}

pub fn place(position: &Value) -> String {
    format!("{}:{}", position["line"], position["character"])
}

impl Drop for Client {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return drop(self.server.kill());
        }
        self.request("shutdown", Value::Null).unwrap();
        self.notify("exit", Value::Null);
        assert!(self.server.wait().unwrap().success());
    }
}

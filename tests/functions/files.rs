//! Programs whose files are all in memory, as an editor's unsaved buffers are.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use tl::Session;
use tl_runtime::device::DeviceId;
use tl_runtime::files::{
    Contents, Encoded, Files, Format, Load, StoredType, TableOptions, ToEncode, Tokenize, Tokenizer,
};
use tl_runtime::value::{HostError, HostResults, HostTensor, HostValue, Tree};
use tl_runtime::{Environment, GpuPolicy, Machine};

use crate::{call, compile, counting, elements, run, session, session_of};

/// Each data file holds one tensor.
#[derive(Default)]
struct InMemory {
    sources: HashMap<PathBuf, &'static str>,
    tensors: RefCell<HashMap<String, HostTensor>>,
    tokenizers_opened: Cell<usize>,
}

impl InMemory {
    fn tensor(&self, path: &str) -> Result<HostTensor, HostError> {
        self.tensors.borrow().get(path).cloned().ok_or_else(|| HostError::new(format!("`{path}` is not in memory")))
    }

    fn session(self: &Rc<Self>) -> Session {
        let environment = Environment { files: self.clone(), ..Environment::default() };
        session_of(Machine::new(GpuPolicy::Off, 1, Box::new(io::sink()), environment), DeviceId::Cpu)
    }
}

impl Files for InMemory {
    fn open_source(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.sources.get(path).ok_or(io::ErrorKind::NotFound)?.as_bytes()))
    }

    fn canonical_path(&self, path: &Path) -> PathBuf {
        path.strip_prefix(".").unwrap_or(path).to_owned()
    }

    fn exists(&self, path: &str) -> Result<bool, HostError> {
        Ok(self.tensor(path).is_ok())
    }

    fn inspect(&self, path: &str, _: &TableOptions) -> Result<Contents, HostError> {
        self.tensor(path).map(|HostTensor { dtype, shape, .. }| Contents::Tensor(StoredType { dtype, shape }))
    }

    fn load(&self, path: &str, _: &Load, _: &[HostValue]) -> Result<HostResults, HostError> {
        Ok(HostResults::from_iter([HostValue::Tensor(self.tensor(path)?)]))
    }

    fn save(&self, path: &str, _: Format, value: &Tree<HostValue>, _: bool) -> Result<(), HostError> {
        let Tree::Leaf(value) = value else { panic!("the tests save one tensor") };
        self.tensors.borrow_mut().insert(path.to_owned(), HostTensor::of(value)?);
        Ok(())
    }

    fn open_tokenizer(&self, path: &str) -> Result<Tokenizer, HostError> {
        self.tokenizers_opened.update(|count| count + 1);
        Ok(Tokenizer::new(path, Arc::new(Bytes)))
    }
}

/// Each byte is a token.
struct Bytes;

impl Tokenize for Bytes {
    fn encode(&self, text: ToEncode) -> Result<Encoded, HostError> {
        Ok(Encoded { ids: text.text.bytes().map(u32::from).collect(), type_ids: vec![0; text.text.len()] })
    }

    fn decode(&self, ids: &[u32], _: bool) -> Result<String, HostError> {
        Ok(ids.iter().map(|&id| char::from(id as u8)).collect())
    }

    fn padding_id(&self) -> u32 {
        0
    }
}

#[test]
fn a_program_imports_loads_and_saves_without_the_disk() {
    let sources = [("lib/a.tl", "import 'b.tl' as b\nfn scale(x) => x * b.factor"), ("lib/b.tl", "let factor = 10")];
    let files =
        Rc::new(InMemory { sources: sources.map(|(path, text)| (path.into(), text)).into(), ..InMemory::default() });
    files.tensors.borrow_mut().insert("in.npy".into(), counting(&[3]).as_host_tensor().unwrap());
    let mut session = files.session();
    // The disk has a `Cargo.toml` in the working folder.
    run(&mut session, "import 'lib/a.tl' as a\nassert(exists('in.npy') and not exists('Cargo.toml'))");
    run(&mut session, "save('out.npy', a.scale(load('in.npy')))");
    assert_eq!(HostValue::Tensor(files.tensor("out.npy").unwrap()).to_string(), "[0.0, 10.0, 20.0]");
    assert!(!Path::new("out.npy").exists());

    let reload = compile(&mut session, "fn() => load('out.npy') + 1", &[]);
    assert_eq!(elements(&call(&mut session, &reload, &[])[0]), [1.0, 11.0, 21.0]);
    let error = session.run("main.tl", "import 'src/library/std/core.tl' as core").unwrap_err();
    assert!(error.render(&session.sources).contains("there is no such file"));
}

#[test]
fn a_compilation_opens_each_tokenizer_once() {
    let files = Rc::new(InMemory::default());
    let program = "let all = [tokenizer(path) for path in ['a.json', './a.json', 'b.json', 'a.json', 'b.json']]
for each in all { assert(each.decode(each.encode('ab') + 1) == 'bc') }";
    run(&mut files.session(), program);
    assert_eq!(files.tokenizers_opened.get(), 2);
}

#[test]
fn a_machine_that_was_given_no_files_reaches_none() {
    let mut session = session("assert(not exists('Cargo.toml'))");
    for program in ["import 'a.tl' as a", "print(load('a.npy'))", "save('a.npy', ones(2))"] {
        let message = session.run("main.tl", program).unwrap_err().render(&session.sources);
        assert!(message.contains("no access to files"), "{message}");
    }
}
